"""Refusals in an estimator's terms, rather than the command line's."""

from typing import Any

from mpinmf.errors import Wording

_RENAMED = {"k": "n_components", "seed": "random_state", "loss": "beta_loss", "beta": "beta_loss"}


class EstimatorWording(Wording):
    """Options that the estimator has no parameter for keep the command line's names."""

    def __init__(self, estimator: Any) -> None:
        self._name, self._parameters = type(estimator).__name__, estimator.get_params(deep=False)

    def option(self, name: str, value: object = None) -> str:
        parameter = _RENAMED.get(name, name)
        if (name, value) == ("neighbors", "auto"):
            parameter, value = "affinity", "nearest_neighbors"
        if parameter in self._parameters:
            return _setting(parameter, value)
        return f"NMF({_setting(name, value)})" if name == "missing" else super().option(name, value)

    def negative_entries(self, found: str) -> str:
        # scikit-learn's checks, and its users' handlers, know this refusal by its first words.
        return (
            f"Negative values in data passed to {self._name}: the matrix has {found}. "
            "SemiNMF and ConvexNMF take signed data."
        )


def _setting(parameter: str, value: object) -> str:
    if value is None:
        return parameter
    return f'{parameter}="{value}"' if isinstance(value, str) else f"{parameter}={value}"
