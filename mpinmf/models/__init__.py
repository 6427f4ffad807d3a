"""The variants of NMF, one to a file, on the loop, kernels and grid of the plain model."""
