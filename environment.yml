# scripts/run builds this on first use; conda, mamba and micromamba read it too.
name: mpinmf
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - mpich
  - mpi4py
  - petsc * real*
  - petsc4py
  # Left free, the BLAS can resolve to a generic build that is several times slower.
  - libblas * *openblas
  - filelock
  - h5py
  - numba<0.69
  - numpy
  - pandas
  - platformdirs
  - psutil
  - pymetis
  - scipy>=1.15
  - threadpoolctl
  - tqdm
  # Optional: .h5ad files, plots and Parquet.
  - anndata
  - matplotlib-base
  - pyarrow
  # Tests, checks and benchmarks.
  - hypothesis
  - mypy=1.20
  - pip
  - pytest
  - pytest-mpi
  - pytest-xdist
  - ruff=0.16
  - scikit-learn
