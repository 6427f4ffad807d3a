"""Matrix Market files, plain or compressed, read by one process or by all ranks."""
