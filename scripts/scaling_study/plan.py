"""What a study runs, and where in its folder each point is kept."""

import json
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from mpinmf.cli.arguments import OPTIONS
from mpinmf.errors import InputError
from mpinmf.io.store.output import draft_of
from mpinmf.options import Options

_MULTIFRONTAL_OPTIONS = ("height", "ordering", "partitioner", "allocation")
FIT_OPTIONS = ("k", "seed", "accelerate", "variable", "negatives", "dtype", *_MULTIFRONTAL_OPTIONS)

# Graphs grow in rows and columns alike; data sets gain samples.
_GRAPHS, _DATA_SETS = ("mesh", "neighbours"), ("powerlaw", "lowrank")
_PLAN = "study.json"

Record = dict[str, Any]
Row = dict[str, Any]
CLOCKS = {"whole_": "whole call", "": "iterations"}
"""What is timed, by the prefix of its columns."""


class Point(NamedTuple):
    method: str
    solver: str
    threads: int
    ranks: int

    @property
    def cores(self) -> int:
        return self.ranks * self.threads

    @property
    def name(self) -> str:
        return f"{self.method}-{self.solver}-{self.ranks}x{self.threads}"

    @property
    def series(self) -> str:
        """What the points that differ only in their ranks have in common."""
        return f"{self.method}, {self.solver}, {self.threads} thread{'s' * (self.threads > 1)}"

    def record_in(self, folder: Path) -> Path:
        return folder / "points" / f"{self.name}.json"


def grow(spec: str, factor: int) -> str:
    """A generator's spec for `factor` times the entries."""
    name, _, arguments = spec.partition(":")
    size, *settings = (part.strip() for part in arguments.split(","))
    try:
        sides = [int(side) for side in size.lower().split("x")]
        if name in _GRAPHS:
            sides = [round(side * factor ** (1 / len(sides))) for side in sides]
        elif name in _DATA_SETS:
            rows, columns = sides
            sides = [rows * factor, columns]
            settings = [
                f"nnz={round(float(text[4:]) * factor)}" if text.startswith("nnz=") else text
                for text in settings
            ]
        else:
            raise ValueError(name)
    except (ValueError, OverflowError, TypeError) as error:
        raise InputError(
            f"--weak needs a generator with the size for one core, such as mesh:200x200, not {spec!r}."
        ) from error
    return ",".join([f"{name}:{'x'.join(map(str, sides))}", *settings])


@dataclass(frozen=True)
class Study:
    input: str
    options: dict[str, Any]
    weak: bool
    iterations: int | None
    """None for the default start and stopping rule."""
    gather: str
    repeats: int
    methods: list[str]
    solvers: list[str]
    threads: list[int]
    ranks: list[int]

    def __post_init__(self) -> None:
        """Refuse now what would otherwise fail after a wait in the queue."""
        if not set(self.methods) <= {"global", "multifrontal"}:
            raise InputError("--methods takes global and multifrontal.")
        if self.iterations == 1:
            raise InputError(
                "--iterations must be at least 2, since they are timed from the end of the first."
            )
        if unknown := set(self.solvers) - set(OPTIONS["solver"].metadata["kind"]):
            raise InputError(f"there is no solver {min(unknown)!r}.")
        if ":" not in self.input and not Path(self.input).exists():
            raise InputError(f"{self.input}: no such file.")
        for point in self.points:
            self.input_at(point)
            Options.of(**self.options_at(point))

    @property
    def points(self) -> list[Point]:
        return [Point(*values) for values in product(self.methods, self.solvers, self.threads, self.ranks)]

    def input_at(self, point: Point) -> str:
        return grow(self.input, point.cores) if self.weak else self.input

    def options_at(self, point: Point) -> dict[str, Any]:
        """The random start is drawn by global position, so it is the same at any rank count."""
        own = {"method": point.method, "solver": point.solver, "threads": point.threads}
        if self.iterations:
            own |= {"init": "random", "tol": 0, "max_iter": self.iterations}
        if point.method == "multifrontal":
            return self.options | own | ({"refine": self.iterations} if self.iterations else {})
        return {name: self.options[name] for name in self.options.keys() - _MULTIFRONTAL_OPTIONS} | own

    def missing(self, folder: Path) -> list[Point]:
        return [point for point in self.points if not point.record_in(folder).exists()]

    def records(self, folder: Path) -> dict[Point, Record]:
        paths = {point: point.record_in(folder) for point in self.points}
        return {point: json.loads(path.read_text()) for point, path in paths.items() if path.exists()}

    def save_in(self, folder: Path) -> None:
        """A folder may gain points, but none that could not be compared with those that it has."""
        if (folder / _PLAN).exists() and any(folder.glob("points/*.json")):
            before = json.loads((folder / _PLAN).read_text())
            for name in ("input", "options", "weak", "iterations", "gather", "repeats"):
                if before.get(name) != getattr(self, name):
                    raise InputError(f"{folder} holds a study that differs in its {name}. Choose another.")
        elif not (folder / _PLAN).exists() and folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} holds other files. Choose a new or empty folder.")
        (folder / "points").mkdir(parents=True, exist_ok=True)
        write_whole(folder / _PLAN, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Study":
        return cls(**json.loads((folder / _PLAN).read_text()))


def write_whole(path: Path, facts: dict[str, Any]) -> None:
    """A job that is killed, or that reads at the same time, never meets half a file."""
    with draft_of(path) as draft:
        draft.write(json.dumps(facts, indent=1).encode())
