"""Ranks, threads and the process grid. Every collective lives here."""
