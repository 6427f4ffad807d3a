"""What `select_k` finds, and the k that it points to."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mpinmf.options import DIVERGENCES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = ("k", "held_out_error", "held_out_spread", "training_error", "stability")
# Squared errors that are this close, relatively or as shares of a trivial model's, count as equal.
_CLOSE, _EXACT, _EXACT_KL = 1e-3, 1e-5, 1e-7
# Noise in non-negative data has a positive mean, which one more component can always take up a little.
# So it is enough that all that is still to gain is small beside both the last step and the error.
_OF_LAST_STEP, _OF_ERROR = 0.15, 0.5


@dataclass
class Selection:
    """For each k that has been tried, the relative errors of every start, and the components' stability."""

    held_out: dict[int, list[float]] = field(default_factory=dict)
    training: dict[int, list[float]] = field(default_factory=dict)
    stability: dict[int, float] = field(default_factory=dict)
    loss: str = "frobenius"
    """What the errors are of. Under KL each is the root of a divergence over that of the data's mean."""
    are_uneven_counts: bool = False
    notes: list[str] = field(default_factory=list)
    """The options that had no effect, and why."""

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row for each k: the median errors over the starts, and the held-out error's half range."""
        rows = (
            (k, np.median(errors), np.ptp(errors) / 2, np.median(self.training[k]), self.stability[k])
            for k, errors in sorted(self.held_out.items())
        )
        return [dict(zip(COLUMNS, (k, *map(float, rest)), strict=True)) for k, *rest in rows]

    @property
    def recommended(self) -> int:
        """The smallest k that predicts held-out entries nearly as well as the best one does.

        Every k is tried on the same held-out sets, so it is compared with the best set by set.
        """
        squared = {k: np.square(errors) for k, errors in sorted(self.held_out.items())}
        best = min(squared.values(), key=np.median)
        # A few heavy rows can make a true component's gain, and the noise, tiny shares of a divergence.
        is_kl = self.loss in DIVERGENCES
        slack = _CLOSE * min(np.median(best), abs(1 - np.median(best))) + (_EXACT_KL if is_kl else _EXACT)
        before = None
        for k, errors in squared.items():
            to_come = np.median(errors - best)
            past_the_elbow = before is not None and to_come <= min(
                _OF_LAST_STEP * np.median(before - errors), _OF_ERROR * np.median(errors)
            )
            if to_come <= slack or past_the_elbow:
                return k
            before = None if is_kl else errors
        return max(squared)

    @property
    def advice(self) -> str:
        k, tried = self.recommended, sorted(self.held_out)
        advice = "no larger k predicts held-out entries much better"
        if len(tried) > 1 and k == tried[-1]:
            advice = "the held-out error is still falling at the largest k tried; try larger ones"
        if self.are_uneven_counts and self.loss == "frobenius":
            advice += (
                ". The data look like uneven counts, which KL suits better: try --loss kl, here and in fit"
            )
        return advice

    def plot(self) -> "Figure":
        """The errors and the stability against k."""
        from mpinmf.analysis.canvas import BLUE, GREY, HALF, ORANGE, new_axes, new_figure, whole_ticks

        ks, held_out, spread, training, stability = np.array([list(row.values()) for row in self.table]).T
        figure = new_figure(2 * HALF, 3.4)
        errors = new_axes(
            figure,
            1,
            2,
            1,
            xlabel="k",
            ylabel="relative error" + f" under {self.loss.replace('kl', 'KL')}" * (self.loss != "frobenius"),
        )
        errors.errorbar(ks, held_out, spread, fmt=".-", color=BLUE, label="held out")
        errors.plot(ks, training, ".-", color=GREY, label="training")
        # An overfitted model's held-out error can be large enough to flatten the rest.
        top = min((held_out + spread).max(), 2 * max(held_out[0], training.max()))
        errors.set_ylim(
            max(0.0, training.min() - 0.05 * (top - training.min())), top + 0.05 * (top - training.min())
        )
        agreement = new_axes(figure, 1, 2, 2, xlabel="k", ylabel="stability", ylim=(0, 1.05))
        agreement.plot(ks, stability, ".-", color=BLUE)
        for axes in (errors, agreement):
            axes.axvline(
                self.recommended, color=ORANGE, linestyle=":", label=f"recommended: {self.recommended}"
            )
            whole_ticks(axes.xaxis)
        errors.legend(frameon=False)
        return figure
