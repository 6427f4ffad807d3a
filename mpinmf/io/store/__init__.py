"""mpinmf's own files, and writing them safely."""
