"""Elementary functions of `simd` vectors, beside its logarithm."""

import math
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from mpinmf.kernels.simd import Vectors, _call, _lanewise


@intrinsic
def square_root(_: Any, vectors: Any) -> Any:
    return vectors(vectors), _lanewise(
        lambda builder, kind, x: _call(builder, f"llvm.sqrt.{kind.suffix}", kind.vector, [x])
    )


@intrinsic
def exponential(_: Any, vectors: Any) -> Any:
    """To about as many roundings as the argument is large. It levels off short of overflow and underflow."""
    width = vectors.dtype.bitwidth
    fraction_bits, terms, limit = (52, 13, 600.0) if width == 64 else (23, 8, 70.0)

    def compute(builder: Any, kind: Vectors, x: Any) -> Any:
        def constant(value: float) -> Any:
            return kind.vector([value] * kind.lanes)

        def fused(left: Any, right: Any, addend: Any) -> Any:
            return _call(builder, f"llvm.fmuladd.{kind.suffix}", kind.vector, [left, right, addend])

        for order, bound in (("<", constant(limit)), (">", constant(-limit))):
            x = builder.select(builder.fcmp_ordered(order, x, bound), x, bound)
        # x = e log 2 + y. Adding `shifter` rounds e to a whole number, and leaves it in the lowest bits.
        shifter = constant(1.5 * 2**fraction_bits)
        shifted = fused(x, constant(1 / math.log(2)), shifter)
        y = fused(builder.fsub(shifted, shifter), constant(-math.log(2)), x)
        series = constant(1 / math.factorial(terms - 1))
        for term in reversed(range(terms - 1)):
            series = fused(series, y, constant(1 / math.factorial(term)))
        integers = ir.VectorType(ir.IntType(width), kind.lanes)
        e = builder.shl(builder.bitcast(shifted, integers), integers([fraction_bits] * kind.lanes))
        return builder.bitcast(builder.add(builder.bitcast(series, integers), e), kind.vector)

    return vectors(vectors), _lanewise(compute)
