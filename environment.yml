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
  # Optional: plots, and the formats that have a library of their own.
  - anndata
  - hdf5plugin
  - matplotlib-base
  - pyarrow
  - python-calamine
  - spectral
  # Tests, checks and benchmarks.
  - hypothesis
  - mypy=1.20
  - openpyxl
  - pip
  - pytest
  - pytest-mpi
  - pytest-xdist
  - ruff=0.16
  - scikit-learn
