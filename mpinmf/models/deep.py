"""Deep NMF, and for signed data deep semi-NMF (Trigeorgis, Bousmalis, Zafeiriou and Schuller, 2017).

A is approximated by W H_L ... H_2 H_1. The layers are pre-trained one by one, as A = W_1 H_1, W_1 = W_2 H_2
and so on, and then tuned together.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse, as_dense, over, transposed
from mpinmf.data.distribution import Distributed
from mpinmf.data.job import Form, Job
from mpinmf.data.problem import Problem
from mpinmf.errors import InputError, flag
from mpinmf.linalg.columns import norms_of, scaled, stream_key, uniform
from mpinmf.linalg.matrix import Matrix
from mpinmf.models.model import Model, Need, Start
from mpinmf.models.semi import Semi
from mpinmf.models.similarity import least_entry
from mpinmf.objectives.frobenius import Frobenius
from mpinmf.objectives.layers import Layered, Layers, product
from mpinmf.objectives.loss import Loss
from mpinmf.options import Options
from mpinmf.parallel.grid import distribute
from mpinmf.parallel.rows import even_bounds, move_rows, rows_to_ranges, rows_to_root
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.loop import Run
from mpinmf.solvers.monitor import Monitor
from mpinmf.solvers.rules.hals import Hals
from mpinmf.solvers.settings import Settings
from mpinmf.solvers.side import dense_side
from mpinmf.solvers.solve import Solution, converge
from mpinmf.solvers.start import STARTS, lift_zeros

_PRETRAINING_ITERATIONS, _PRETRAINING_TOL = 50, 1e-3
_ROUNDS_TO_FIT_A_START = 20
# Multiplicative steps could not move a layer's zeros.
_BACKGROUND = 0.01


class Deep(Model):
    signed_data = draws_start = solves_w_last = True

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._widths = (*(options.layers or (4 * options.k, 2 * options.k)), options.k)
        self._is_signed = options.loss == "frobenius"
        """Until the data has been seen: whether it may be."""

    @property
    def form(self) -> Form:
        return Form(signed_h=self._is_signed)

    @property
    def width(self) -> int:
        return self._widths[0]

    def lacks(self) -> dict[Need, str]:
        return dict.fromkeys((Need.FREE_ROWS, Need.PLAIN_H), "each component is a mix of the layer below") | {
            Need.LOCAL_COMPONENTS: "the upper layers mix the components of all leaves",
            Need.SEPARATE_ROWS: "each layer is first fitted to all the rows of the one below",
        }

    def prepare(self, job: Job) -> Problem:
        self._is_signed = least_entry(job) < 0
        if self._is_signed:
            for name in self.options.given("l1_h", "squared_l1_h"):
                raise InputError(
                    f"{flag(name)} needs non-negative data under --model deep: the L1 norm of a product of "
                    "signed layers has no gradient."
                )
            job.problem.notes.append("the input has negative entries, so this is deep semi-NMF")
        return job.problem

    def iterate(self, job: Job, data: Distributed, start: Start) -> Iterate:
        matrix, constraint = data.matrix, Layered(self._is_signed)
        if job.monitor.checkpointer.resumes:
            W, first = uniform(matrix, job.options.k), uniform(matrix.T, self.width)
            layers = [first, *map(np.ones, pairwise(self._widths))]
        else:
            W, layers = self._pretrained(job, matrix)
            if start.factors:
                (W, H_t), rule = start.factors, Hals(accelerate=False, product_cost=0)
                for _ in range(_ROUNDS_TO_FIT_A_START):
                    layers = constraint.fitted(matrix, layers, np.eye(job.options.k), H_t, rule)
            if not data.losses[0].is_quadratic:
                lift_zeros(matrix, W, _BACKGROUND, job.options.seed, "lift", "W")
                lift_zeros(matrix.T, layers[0], _BACKGROUND, job.options.seed, "lift", "H")
                layers[1:] = [np.maximum(X, _BACKGROUND * X.mean()) for X in layers[1:]]
        for loss in data.losses:
            loss.is_wide = self._is_signed
        w = dense_side(data.losses[0], W, job.settings, False)
        h = dense_side(data.losses[1], product(layers), job.settings, True, constraint)
        h.factor = self._layers = Layers(layers, h.extrapolates)
        h.measure()
        return Iterate(w, h, first=h)

    def finish(self, job: Job, iterate: Iterate, run: Run) -> Solution:
        """Each lower layer's components get unit norm, and its W is the best for them."""
        solution, (m, n) = super().finish(job, iterate, run), job.problem.shape
        layers, parts = self._layers.arrays, dict[str, DenseOrSparse]()
        for i in range(1, len(layers)):
            norms = norms_of(iterate.h.loss.matrix, product(layers[:i]))
            layers[i - 1], layers[i] = scaled(layers[i - 1], over(1, norms)), layers[i] * norms[:, None]
            W = self._representation(job, (iterate.w.loss, iterate.h.loss), product(layers[:i]))
            parts[f"W_{i}"] = rows_to_root(job.comm, W * job.problem.unit, solution.rows, m)
        layers[0] = as_dense(rows_to_root(job.comm, layers[0], solution.columns, n))
        layers[-1] = (layers[-1] * job.units[1])[:, job.order_of(solution.weights)]
        parts |= {f"H_{i + 1}": transposed(X).astype(job.problem.dtype) for i, X in enumerate(layers)}
        return replace(solution, parts=parts)

    def _representation(self, job: Job, losses: tuple[Loss, Loss], H_t: Array) -> Array:
        """Communicates."""
        start = np.zeros((len(losses[0].matrix.rows), H_t.shape[1]))
        side = dense_side(losses[0], start, Settings("hals", False, 1, 0), False)
        side.minimise(Layered(self._is_signed).measure(losses[1], H_t, True, None)[0])
        return side.factor.values

    def _pretrained(self, job: Job, data: Matrix) -> tuple[Array, list[Array]]:
        """W, and the layers as `Layers` takes them. Communicates."""
        comm, bounds = job.comm, even_bounds(data.shape[0], job.comm.size)
        W, rows, H_t, _ = self._one_layer(job, data, self.width)
        layers = [H_t]
        for below, width in pairwise(self._widths):
            matrix = distribute(comm, rows_to_ranges(comm, W, rows, bounds), bounds)
            W, rows, H_t, columns = self._one_layer(job, matrix, width)
            layers.append(comm.broadcast(rows_to_root(comm, H_t, columns, below)).astype(np.float64))
        return as_dense(move_rows(comm, W, rows, lambda _: data.rows)), layers

    def _one_layer(self, job: Job, matrix: Matrix, width: int) -> tuple[Array, Array, Array, Array]:
        """This rank's rows of W and of H^T, each with their numbers. Communicates."""
        options = job.options
        # A checkpoint would keep a pre-training that was cut short.
        limit = None if job.monitor.checkpointer.saves else options.time_limit
        settings = Settings("hals", True, min(options.max_iter, _PRETRAINING_ITERATIONS), _PRETRAINING_TOL)
        monitor = Monitor(None, limit and max(0.0, limit - job.monitor.seconds))
        job = replace(job, options=replace(options, k=width, layers=None), settings=settings, monitor=monitor)
        # Data with gaps has only an estimate of its norm at hand, which would upset the stopping rule.
        norm = float(matrix.allreduce(matrix.row_squares().sum(dtype=float, keepdims=True))[0])
        data = Distributed(
            (Frobenius(matrix, norm), Frobenius(matrix.T, norm)), matrix, lambda: matrix, (1, 1)
        )
        if self._is_signed:
            iterate = Semi(job.options).iterate(job, data, Start(None, None))
        else:
            start = STARTS["random" if options.named_start == "random" else "nndsvd"]
            iterate = Model(job.options).iterate(
                job, data, Start(start(matrix, width, stream_key(options.seed)), None)
            )
        converge(iterate, settings, monitor, None)
        W, H_t = (side.factor.values for side in iterate.sides)
        norms = norms_of(matrix.T, H_t)
        return scaled(W, norms), matrix.rows, scaled(H_t, over(1, norms)), matrix.T.rows
