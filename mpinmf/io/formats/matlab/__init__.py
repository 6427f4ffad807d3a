"""MATLAB files, among them the SuiteSparse collection's."""
