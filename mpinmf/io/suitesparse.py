"""Matrices of the SuiteSparse Matrix Collection, downloaded once into a cache."""

import os
import re
import shutil
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from platformdirs import user_cache_path

from mpinmf.errors import InputError
from mpinmf.io.store.output import draft_of

_SITE = "https://sparse.tamu.edu"
_NAME = re.compile(r"\w[\w.+-]*/\w[\w.+-]*", re.ASCII)
_TIMEOUT_SECONDS = 30


def cached_file(name: str) -> Path:
    """The MATLAB file of `GROUP/NAME`. Only a whole download enters the cache."""
    if not _NAME.fullmatch(name):
        raise InputError("expected suitesparse:GROUP/NAME, as in suitesparse:HB/bcspwr10.")
    folder = os.environ.get("MPINMF_SUITESPARSE_CACHE") or user_cache_path("mpinmf") / "suitesparse"
    path = Path(folder, f"{name}.mat")
    if path.is_file():
        return path
    url = f"{(os.environ.get('MPINMF_SUITESPARSE_URL') or _SITE).rstrip('/')}/mat/{name}.mat"
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft_of(path) as draft:
                # A proxy's sign-in page comes with status 200 too.
                if (start := response.read(6)) != b"MATLAB":
                    raise HTTPException("the answer is not a MATLAB file")
                draft.write(start)
                shutil.copyfileobj(response, draft)
                if getattr(response, "length", None):
                    raise HTTPException("the download was cut short")
    except (OSError, HTTPException, ValueError) as error:
        if isinstance(error, HTTPError) and error.code == 404:
            raise InputError(f"there is no such matrix at {url}. Letter case matters.") from error
        raise InputError(
            f"cannot fetch {url} ({error}). Where there is no network, copy that file to {path}."
        ) from error
    return path
