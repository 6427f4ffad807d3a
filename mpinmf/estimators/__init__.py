"""scikit-learn estimators: thin fronts over `factorize` and `transform`."""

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
    "OrthogonalNMF",
    "ProjectiveNMF",
    "SemiNMF",
    "SymmetricNMF",
    "TriNMF",
]
