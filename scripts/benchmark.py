"""Measure mpinmf beside scipy and scikit-learn, and print Markdown tables. See docs/performance.md."""

import argparse
import os
from importlib import import_module
from pathlib import Path

from benchmarks.common import Inputs, describe_machine

SECTIONS = (
    "peer",
    "defaults",
    "small",
    "others",
    "kernels",
    "limits",
    "startup",
    "paper",
    "solvers",
    "ranks",
    "accuracy",
    "speed",
    "choice",
    "scale",
    "traffic",
    "readers",
    "memory",
    "kl",
    "batches",
    "missing",
    "variants",
    "examples",
    "faults",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; default all"
    )
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("MPINMF_DATA"),
        help="the folder of real matrices (default: $MPINMF_DATA); without it, only generated ones are used",
    )
    parser.add_argument(
        "--cap", type=float, default=20, help="seconds allowed to a slow baseline (default: 20)"
    )
    parser.add_argument("--only", default="", help="use only the inputs whose names match this pattern")
    parser.add_argument("-k", type=int, action="append", help="a k for peer and defaults; may be repeated")
    parser.add_argument(
        "--keep", type=Path, help="a folder for plots, and to remember scikit-learn's errors in"
    )
    parser.add_argument("--starts", type=int, default=5, help="random starts for peer (default: 5)")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown section {min(unknown)}")
    print(describe_machine())
    for name in arguments.sections or SECTIONS:
        section = import_module(f"benchmarks.{name}")
        print(f"\n## {name}\n\n{section.__doc__}")
        section.run(
            Inputs(arguments.data, arguments.only, arguments.k, arguments.starts, arguments.keep),
            arguments.cap,
        )


if __name__ == "__main__":
    main()
