"""Compiled loops over plain arrays. Nothing here knows of MPI, options or files."""
