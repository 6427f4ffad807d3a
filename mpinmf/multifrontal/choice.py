import math
import os

from mpinmf.arrays import Sparse
from mpinmf.job import Job


def choose_height(A: Sparse, k: int) -> int:
    return max(0, round(math.log2(k / float(os.environ.get("PER", 32)))))


def choose_method(job: Job) -> tuple[str, str]:
    o = job.options
    return (o.method if o.method != "auto" else "multifrontal" if o.height is not None else "global"), ""
