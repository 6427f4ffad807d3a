"""Sets as the bits of 64-bit integers, for compiled code."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from mpinmf.kernels.jit import helper, inlined

__all__ = ["count_bits", "drain", "mark", "positive_lanes", "rank_of", "trailing_zeros"]


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def positive_lanes(_: Any, kind: Any) -> Any:
    """A bit for each lane of the vectors, set where the lane is above zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(64)(0)
        for index, vector in enumerate(cgutils.unpack_tuple(builder, values[0], kind.count)):
            flags = builder.bitcast(
                builder.fcmp_ordered(">", vector, kind.vector(None)), ir.IntType(kind.lanes)
            )
            word = builder.or_(
                word, builder.shl(builder.zext(flags, word.type), word.type(index * kind.lanes))
            )
        return word

    return types.int64(kind), generate


@inlined
def rank_of(word: int, bit: int) -> int:
    """How many bits are set below the one that `bit` has."""
    return count_bits(word & (bit - 1))


@inlined
def mark(bitmap: Any, j: int) -> None:
    bitmap[j >> 6] |= 1 << (j & 63)


@helper
def drain(bitmap: Any, words: int, members: Any) -> int:
    """Move the marks to `members`, ascending, and return how many there are."""
    size = 0
    for index in range(words):
        word = bitmap[index]
        if word:
            bitmap[index] = 0
            while word:
                members[size] = 64 * index + trailing_zeros(word)
                size += 1
                word &= word - 1
    return size
