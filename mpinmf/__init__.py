"""Non-negative matrix factorization, from a laptop to a cluster."""
