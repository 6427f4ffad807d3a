"""Nested dissection of a sparse matrix into a frontal tree."""
