"""Parquet files, and folders of them as Spark, Dask and pandas write them."""

import re
from pathlib import Path

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.frames import from_frame
from mpinmf.runtime.optional import require


def read_parquet(path: Path, request: Request) -> Contents:
    require("pyarrow", "reading Parquet")
    if path.is_file():
        return from_frame(require("pandas", "reading Parquet").read_parquet(path), request, "Parquet")
    arrow = require("pyarrow.dataset", "reading Parquet")
    # Arrow would put the rows of part 10 before those of part 2.
    parts = sorted(arrow.dataset(path).files, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))
    if not parts:
        raise InputError("the folder holds no Parquet file.")
    keys = arrow.HivePartitioning.discover(infer_dictionary=True)
    frame = arrow.dataset(parts, partitioning=keys, partition_base_dir=str(path)).to_table().to_pandas()
    return from_frame(frame, request, f"Parquet in {len(parts):,} parts")
