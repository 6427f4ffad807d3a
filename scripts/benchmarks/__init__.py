"""The sections of scripts/benchmark.py. Each module has `run(inputs, cap)`."""
