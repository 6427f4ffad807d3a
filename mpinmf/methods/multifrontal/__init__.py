"""Multifrontal NMF (Sao and Kannan): dissect the matrix into fronts, and factorize each on its own."""
