"""Names for the array types that pass between the layers."""

from typing import Any, TypeAlias

from numpy.typing import NDArray
from scipy.sparse import csr_array

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = csr_array
DenseOrSparse: TypeAlias = Array | Sparse
