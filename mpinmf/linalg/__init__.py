"""A matrix as the solvers see it, and the linear algebra that is written once on top of that."""
