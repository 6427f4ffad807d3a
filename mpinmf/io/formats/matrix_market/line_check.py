"""Checking that lines hold indices and a number, many times faster than a regular expression can.

Each class of characters becomes a stream of bits, one per byte, and so do the cursors, one in each line.
Adding the cursors to a class carries each of them through its run of that class, so one pass over the
words of a stream advances every line at once (Cameron and others, parallel bit streams). A cursor that meets
the wrong character is dropped, and its line then never reaches its newline.
"""

import functools

import numpy as np

from mpinmf.arrays import Array


def count_plain_lines(block: bytes, n_indices: int, has_value: bool) -> int:
    """The number of lines if each is blank or an entry, else 0. `block` ends in a newline.

    Rare spellings also give 0: nan, inf, a leading plus sign, and runs of more than 64 characters.
    """
    text = np.frombuffer(block + bytes(64 - len(block) % 64), np.uint8)
    nowhere = np.zeros(text.size // 64, "<u8")

    def bits(mask: Array) -> Array:
        return np.packbits(mask, bitorder="little").view("<u8")

    def among(characters: bytes) -> Array:
        found = [bits(text == character) for character in characters if character in block]
        return functools.reduce(np.bitwise_or, found) if found else nowhere

    digit, space, newline = bits(text - ord("0") < 10), among(b" \t"), among(b"\n")
    starts = _next(newline)
    starts[0] |= 1
    cursors = starts = _through(starts, space)
    for item in range(n_indices):
        cursors = _through(cursors & digit, digit)
        if has_value or item < n_indices - 1:
            cursors = _through(cursors & space, space)
    if has_value:
        point, minus = among(b"."), among(b"-")
        cursors = _over(cursors, minus)
        whole = _through(cursors & digit, digit)
        cursors = _through(_over(whole, point) | (_next(cursors & point) & digit), digit)
        if (exponent := cursors & among(b"eE")).any():
            cursors = (cursors ^ exponent) | _through(
                _over(_next(exponent), minus | among(b"+")) & digit, digit
            )
    returns = among(b"\r")
    ends = _through(cursors | (starts & (newline | returns)), space | returns)
    return int(np.bitwise_count(newline).sum()) if np.array_equal(ends & newline, newline) else 0


def _next(cursors: Array) -> Array:
    moved = cursors << 1
    moved[1:] |= cursors[:-1] >> 63
    return moved


def _over(cursors: Array, kind: Array) -> Array:
    """Past one character of the class, where there is one."""
    hits = cursors & kind
    return (cursors ^ hits) | _next(hits)


def _through(cursors: Array, kind: Array) -> Array:
    """Past any number of them. A carry through a whole word is lost, which only drops a cursor."""
    total = cursors + kind
    total[1:] += (total[:-1] < kind[:-1]).astype(total.dtype)
    total &= ~kind
    return total
