"""The process and its machine: memory, launchers, signals, timing and versions."""
