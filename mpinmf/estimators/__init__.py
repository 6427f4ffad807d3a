"""scikit-learn estimators: thin fronts over `factorize` and `transform`."""

from mpinmf.estimators.function import non_negative_factorization
from mpinmf.estimators.mini_batch import MiniBatchNMF
from mpinmf.estimators.nmf import NMF
from mpinmf.estimators.structured import DeepNMF, ProjectiveNMF
from mpinmf.estimators.unmixing import MinVolumeNMF
from mpinmf.estimators.variants import ConvexNMF, KernelNMF, OrthogonalNMF, SemiNMF, SymmetricNMF, TriNMF

__all__ = [
    "NMF",
    "ConvexNMF",
    "DeepNMF",
    "KernelNMF",
    "MinVolumeNMF",
    "MiniBatchNMF",
    "OrthogonalNMF",
    "ProjectiveNMF",
    "SemiNMF",
    "SymmetricNMF",
    "TriNMF",
    "non_negative_factorization",
]
