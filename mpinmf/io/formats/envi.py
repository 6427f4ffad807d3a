"""ENVI cubes and spectral libraries: a text header beside a file of raw values."""

import warnings
from pathlib import Path

import numpy as np

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.runtime.optional import require


def header_beside(path: Path) -> Path | None:
    """The header of a file of values, if it has one."""
    for name in (stem + suffix for stem in (path.name, path.stem) for suffix in (".hdr", ".HDR")):
        if (header := path.with_name(name)).is_file() and header.read_bytes().lstrip().startswith(b"ENVI"):
            return header
    return None


def read_envi(path: Path, request: Request) -> Contents:
    """`path` is either file. The values are mapped into memory, and are not scaled."""
    envi = require("spectral.io.envi", "reading an ENVI cube")
    header = path if path.suffix.lower() == ".hdr" else header_beside(path)
    if header is None:
        raise InputError(f"it needs its ENVI header, {path.stem}.hdr, beside it.")
    try:
        with warnings.catch_warnings(action="ignore"):
            image = envi.open(str(header), None if header == path else str(path))
    except envi.EnviDataFileNotFoundError as error:
        raise InputError(
            "its file of values is not beside it under a usual name. Give that file instead."
        ) from error
    if isinstance(image, envi.SpectralLibrary):
        bands = image.bands.centers and [f"{centre:g}" for centre in image.bands.centers]
        return Contents(image.spectra, "ENVI spectral library", image.names, bands)
    if Path(image.filename).stat().st_size < image.offset + np.prod(image.shape) * image.sample_size:
        raise InputError(
            "{} is truncated: it is too short for {} x {} x {} values.".format(image.filename, *image.shape)
        )
    cube, about, notes = image.open_memmap(interleave="bip"), image.metadata, []
    if (blank := float(about.get("data ignore value", 0))) and (gaps := cube == blank).any():
        cube = np.where(gaps, np.float32("nan"), cube)
        notes.append(
            f"{gaps.sum():,} entries have the header's data ignore value, {blank:g}, and are read as NaN"
        )
    if n_bad := about.get("bbl", []).count(0):
        notes.append(f"the header calls {n_bad} of the bands bad; they are read with the others")
    names = [
        names for key in ("wavelength", "band names") if len(names := about.get(key, ())) == image.nbands
    ]
    return Contents(
        cube, f"ENVI, {about['interleave']}", None, names[0] if names else None, notes=tuple(notes)
    )
