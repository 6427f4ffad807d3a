"""Running a program in a fresh interpreter, since what a process has loaded and started cannot be undone."""

import os
import subprocess
import sys
from pathlib import Path

TIMEOUT = 300
_TESTS = Path(__file__).parent


def environment(**variables):
    """This process's, in which the tests' modules can be imported. None unsets a variable."""
    merged = os.environ | {"PYTHONPATH": os.pathsep.join([str(_TESTS), str(_TESTS.parent)])} | variables
    return {name: str(value) for name, value in merged.items() if value is not None}


def attempt(*words, **variables):
    return subprocess.run(
        words, env=environment(**variables), capture_output=True, text=True, timeout=TIMEOUT, check=False
    )


def run_python(code, *arguments, launcher=(), **variables):
    """The output of a program that must succeed."""
    done = attempt(*launcher, sys.executable, "-c", code, *arguments, **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout
