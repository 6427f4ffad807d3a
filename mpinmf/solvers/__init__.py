"""The alternating loop and its update rules. Nothing here imports MPI or PETSc."""
