"""From what was read to a checked, prepared problem that is spread over the ranks."""
