"""Saving a run as it goes, and resuming it. See docs/checkpoints.md."""
