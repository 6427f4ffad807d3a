"""The iterate of W W^T, whose one side is updated against a copy of itself."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.moments import inner
from mpinmf.objectives.constraints import NonNegative
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.frobenius import Frobenius
from mpinmf.objectives.loss import Loss, Misfit, Partner, Update
from mpinmf.runtime.slots import State
from mpinmf.solvers.backtracking import BacktrackingIterate, Coupled
from mpinmf.solvers.side import Side


class Mirror(NonNegative, Coupled):
    """An update lowers the loss of X W^T over X, which becomes W. `coupling` holds X back towards W.

    With one Gram matrix that adds coupling * sum of |w|^2 |x - w|^2, which leaves no units and makes the step
    Newton's along a component's own scale. Otherwise X goes 1 / (1 + coupling) of the way, which does the
    same.
    """

    def state(self) -> State:
        return self.coupling_state()

    def measure(
        self, loss: Loss, values: Array, with_sums: bool, partner: Partner | None
    ) -> tuple[Partner, Misfit | None]:
        if partner is None:
            return super().measure(loss, aligned_copy(values), with_sums, None)
        if not isinstance(loss, Frobenius):
            return partner, loss.measure(values, with_sums, partner)[1]
        overlap = loss.matrix.allreduce(np.array([inner(values, loss.cross(partner))]), "allreduce")[0]
        error = float(loss.squared_norm - 2 * overlap + np.vdot(partner.moments.gram, partner.moments.gram))
        return partner, Misfit(error / 2, error)

    def update(self, loss: Loss, factor: DenseFactor, partner: Partner, update: Update) -> None:
        if isinstance(loss, Frobenius):
            gram, cross = partner.moments.gram, loss.cross(partner)
            weights = self.coupling * gram.diagonal()
            # This partner's product is not needed again.
            cross += partner.values * weights.astype(cross.dtype)
            moments = partner.moments._replace(gram=gram + np.diag(weights))
            loss.descend(factor, partner._replace(moments=moments, cross=cross), update)
            return
        loss.descend(DenseFactor(factor.values), partner, update)
        factor.values += (partner.values - factor.values) * (self.coupling / (1 + self.coupling))
        factor.carry_on(update.momentum, least=0.5)


class MirroredIterate(BacktrackingIterate):
    """The objective is that of W W^T itself."""

    def __init__(self, side: Side) -> None:
        assert isinstance(side.constraint, Mirror)
        super().__init__(side, side)
        self.held_back = side.constraint

    def advance(self, momentum: float) -> None:
        self.w.update(self.w.view, momentum)
