"""Matrices from files and generators, and the result file."""
