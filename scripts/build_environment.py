"""Build a conda environment in a folder, on a machine that has only Python. scripts/run calls this.

The script runs twice: under the machine's Python it takes the lock and makes a throwaway virtual environment
with py-rattler; under that one, with `--install`, it solves and installs the packages.
"""

import argparse
import asyncio
import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

INSTALLER_PACKAGES = ["py-rattler>=0.30,<0.31", "PyYAML"]
# Made first, so it also marks a folder as one that this script may empty.
LOCK = ".mpinmf-lock"
# A copy of the specification, written last, so an interrupted build never counts as finished.
BUILT_FROM = ".mpinmf-built-from"
LAUNCHER = '#!/bin/sh\nexec "${0%/*}/python" -P -m mpinmf "$@"\n'


def build(prefix: Path, specification: str) -> None:
    """Bring `prefix` up to date, or wait for the process that is doing so."""
    prefix.mkdir(parents=True, exist_ok=True)
    if any(prefix.iterdir()) and not (prefix / LOCK).exists():
        sys.exit(f"{prefix} holds other files. Set MPINMF_ENV to a new or empty folder.")
    with (prefix / LOCK).open("a") as lock:
        # Some cluster file systems have no locks; a single build is still safe there.
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        built_from = prefix / BUILT_FROM
        if built_from.exists() and built_from.read_text() == specification:
            return
        print(f"Building mpinmf's environment in {prefix}. This happens once.", flush=True)
        built_from.unlink(missing_ok=True)
        empty(prefix)
        with tempfile.TemporaryDirectory(dir=prefix) as installer:
            python = f"{installer}/bin/python"
            for command in (
                [sys.executable, "-I", "-m", "venv", installer],
                [python, "-I", "-m", "pip", "install", "--quiet", "--no-user", *INSTALLER_PACKAGES],
                [python, "-I", __file__, "--install", str(prefix), specification],
            ):
                # A child that outlives this process keeps the lock until it has stopped writing.
                subprocess.run(command, check=True, pass_fds=[lock.fileno()])
        launcher = prefix / "bin" / "mpinmf"
        launcher.write_text(LAUNCHER)
        launcher.chmod(0o755)
        built_from.write_text(specification)


def empty(prefix: Path) -> None:
    """Remove what an earlier build left, except the lock."""
    for entry in prefix.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        elif entry.name != LOCK:
            entry.unlink()


async def install(prefix: Path, text: str) -> None:
    """Solve the specification and install its packages."""
    import rattler
    import yaml

    specification = yaml.safe_load(text)
    channels = [channel for channel in specification["channels"] if channel != "nodefaults"]
    records = await rattler.solve(
        channels, specification["dependencies"], virtual_packages=rattler.VirtualPackage.detect()
    )
    print(f"Installing {len(records)} packages.", flush=True)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the environment's folder")
    parser.add_argument("specification", help="text in the form of environment.yml")
    parser.add_argument("--install", action="store_true", help="the second stage, which needs py-rattler")
    arguments = parser.parse_args()
    try:
        if arguments.install:
            asyncio.run(install(arguments.prefix, arguments.specification))
            # py-rattler's threads race with the interpreter's shutdown, and often crash it.
            os._exit(0)
        else:
            build(arguments.prefix, arguments.specification)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"The environment was not built: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
