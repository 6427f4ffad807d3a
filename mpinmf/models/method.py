"""From a job to the solution of its model."""

from importlib import import_module

from mpinmf.data.job import Job
from mpinmf.solvers.solve import Solution


def solve_model(job: Job) -> Solution:
    """Communicates. A model that builds a graph or a kernel matrix makes that the job's problem."""
    solution: Solution = import_module(f"{__package__}.{job.options.model}").solve(job)
    return solution
