"""Run a strong- or weak-scaling study, and write its tables and plots. See docs/clusters.md."""

import argparse
import shlex
import sys
from pathlib import Path

from scaling_study.launching import run_here, submit
from scaling_study.plan import FIT_OPTIONS, Study
from scaling_study.report import report

from mpinmf.cli.arguments import add_input, add_options, given_options
from mpinmf.errors import InputError


def names(text: str) -> list[str]:
    return list(dict.fromkeys(text.split(",")))


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def counts(text: str) -> list[int]:
    return sorted(set(map(count, names(text))))


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_input(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")

    add = parser.add_argument_group("the study; lists are separated by commas").add_argument
    add("--ranks", type=counts, default="1,2,4", help="(default: %(default)s)")
    add("--threads", type=counts, default="1", help="per rank (default: %(default)s)")
    add("--methods", type=names, default="global", help="global, multifrontal (default: %(default)s)")
    add("--solvers", type=names, default="hals", help="(default: %(default)s)")
    add("--weak", action="store_true", help="grow INPUT, a generator, with ranks times threads")
    add(
        "--iterations",
        type=lambda text: None if text == "auto" else count(text),
        default=20,
        help="from a random start, or auto for the default start and stopping rule (default: %(default)s)",
    )
    add("--gather", choices=("root", "none"), default="root", help="the factors (default: %(default)s)")
    add("--repeats", type=count, default=3, help="the fastest one counts (default: %(default)s)")

    add = parser.add_argument_group("launching").add_argument
    add(
        "--launcher",
        type=shlex.split,
        default="mpirun -n {ranks}",
        help="may hold {ranks} and {threads} (default: %(default)s)",
    )
    add("--slurm", action="store_true", help="submit a job for each size, and one for the report")
    add("--sbatch", type=shlex.split, default="", metavar="OPTIONS", help="as in --sbatch='-p short -t 30'")
    add("--report-only", action="store_true", help="run nothing; report on the points that are there")

    add_options(parser, FIT_OPTIONS)
    return parser


def main() -> None:
    parser = build_parser()
    given = parser.parse_args()
    try:
        if not any("{ranks}" in word for word in given.launcher):
            raise InputError("--launcher must hold {ranks}, as in 'mpirun -n {ranks}'.")
        axes = given.methods, given.solvers, given.threads, given.ranks
        runs = given.weak, given.iterations, given.gather, given.repeats
        study = Study(given.input, given_options(given), *runs, *axes)
        study.save_in(given.output)
        if given.slurm and not given.report_only:
            again = [sys.executable, __file__, "--report-only", *sys.argv[1:]]
            submit(study, given.output, given.launcher, given.sbatch, again)
            return
        if not given.report_only:
            run_here(study, given.output, given.launcher)
        report(study, given.output)
        if missing := study.missing(given.output):
            listed = ", ".join(point.name for point in missing)
            parser.exit(1, f"Not measured: {listed}. The same command tries those again.\n")
    except (InputError, OSError) as error:
        parser.exit(2, f"{parser.prog}: error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Interrupted. The same command goes on from here.\n")


if __name__ == "__main__":
    main()
