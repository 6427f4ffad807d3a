"""Evidence for choosing k."""
