"""The projection: a model, not a measurement.

Each phase that computes takes its time at the fewest measured ranks, scaled by the counted load of the
busiest rank. Each iteration adds messages x latency + bytes / bandwidth. Nothing is fitted to the other
points, so they are a fair check.
"""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

import mpinmf
from mpinmf.arrays import Sparse
from mpinmf.methods.multifrontal.refine import SPARSE_ITERATIONS
from scaling_study.counting import Counts, Traffic, count
from scaling_study.measure import UNTIMED
from scaling_study.plan import Point, Record, Study, grow

Row = dict[str, Any]

_TRAFFIC = ("allgather", "reduce-scatter", "allreduce", "exchange")
_WAITING = ("agree", "wait")


class Network(NamedTuple):
    latency: float
    """Seconds for each message."""
    bandwidth: float
    """Bytes per second for each rank."""

    def __str__(self) -> str:
        return f"{self.latency * 1e6:g} us per message and {self.bandwidth / 1e9:g} GB/s per rank"


def model_rows(
    study: Study, folder: Path, series: dict[Point, Record], network: Network, ranks: list[int]
) -> Iterator[tuple[Point, Row]]:
    """The model at each measured point of one series, and at `ranks`. It needs a point that had its cores."""
    base = next((point for point, record in series.items() if not record["oversubscribed"]), None)
    if base is None:
        return
    largest = max(series)
    counts = {point: _count(study, folder, point, record, point.ranks) for point, record in series.items()}
    for point in {base._replace(ranks=size) for size in ranks} - series.keys():
        if study.weak:
            counts[point] = counts[largest].grown(point.ranks, grow(study.input, point.cores)[1])
        else:
            counts[point] = _count(study, folder, largest, series[largest], point.ranks)

    for point in sorted(counts):
        record = series.get(point)
        traffic = _traffic(counts[point], record or series[largest], study.iterations)
        computing = _computing(series[base], *(counts[at].loads(study.options["k"]) for at in (base, point)))
        sending = study.iterations * (
            traffic.messages * network.latency + traffic.most_bytes / network.bandwidth
        )
        row = {
            "kind": "projection" if record is None else "calibration" if point == base else "check",
            "model_seconds": computing + sending,
            "model_computing_seconds": computing,
            "model_network_seconds": sending,
            "grid_imbalance": counts[point].fullest_block * point.ranks / max(1, counts[point].entries),
            "counted_messages": traffic.messages,
            "counted_bytes": traffic.mean_bytes,
            "network": str(network),
        }
        yield point, row | (_check(row, record, study.iterations) if record else {})


def _check(row: Row, record: Record, iterations: int) -> Row:
    """Bytes hold on any machine, but the time of an oversubscribed point says nothing about the model."""
    sent = sum(spread["mean"] for name, spread in record["bytes_sent"].items() if name in _TRAFFIC)
    check = {"measured_bytes": sent / iterations}
    if sent:
        check["bytes_error"] = row["counted_bytes"] * iterations / sent - 1
    if not record["oversubscribed"]:
        check["measured_seconds"] = record["seconds"]
        check["seconds_error"] = row["model_seconds"] / record["seconds"] - 1
    return check


def _computing(base: Record, base_loads: dict[str, float], loads: dict[str, float]) -> float:
    """A phase with no known load is taken not to shrink."""
    return sum(
        spread["maximum"] * (loads[name] / base_loads[name] if base_loads.get(name) else 1)
        for name, spread in base["timings"].items()
        if name not in (*UNTIMED, *_TRAFFIC, *_WAITING)
    )


def _traffic(counts: Counts, record: Record, iterations: int) -> Traffic:
    on_grid = counts.on_grid(record["k"], np.dtype(record["options"]["dtype"]).itemsize)
    if counts.fronts is None:
        return on_grid
    # Refinement moves to the grid once its factors have filled in.
    sparse = record["figures"].get(SPARSE_ITERATIONS, iterations) / iterations
    pairs = zip(counts.along_tree(), on_grid, strict=True)
    return Traffic(*(sparse * first + (1 - sparse) * second for first, second in pairs))


def _count(study: Study, folder: Path, point: Point, record: Record, ranks: int) -> Counts:
    """The problem of a measured point, spread over `ranks`."""
    result = mpinmf.load(point.result_in(folder)) if point.method == "multifrontal" else None
    needs_pattern = result is not None or record["nnz"] is not None
    A = _pattern(study.input_at(point), study.options.get("variable")) if needs_pattern else None
    return count(tuple(record["shape"]), A, result, ranks)


@lru_cache(maxsize=1)
def _pattern(source: str, variable: str | None) -> Sparse:
    return csr_array(mpinmf.read(source, variable=variable).matrix != 0, dtype=np.float32)
