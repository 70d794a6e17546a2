"""Table look-ups in vector registers, the core of a fast scan of product codes (André et al. 2015).

Numba has no way to say this, so it is written in LLVM's portable instructions. They become
`pshufb` on x86 and plain loads on a processor that has nothing like it.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from geo.features.arrays import Bytes

LANES = 32
CODE_BYTES = 16

_BYTE, _INDEX = ir.IntType(8), ir.IntType(64)
_ROW, _TABLE = ir.VectorType(_BYTE, LANES), ir.VectorType(_BYTE, 16)


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def vector(argument: int, kind: Any, number: Any) -> Any:
        array = context.make_array(signature.args[argument])(context, builder, arguments[argument])
        return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [number])

    def call(name: str, result: Any, *rows: Any) -> Any:
        kind = ir.FunctionType(result, [_ROW] * len(rows))
        function = get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}i8")
        return builder.call(function, rows)

    totals, first = _ROW([0] * LANES), builder.mul(arguments[1], _INDEX(CODE_BYTES))
    for byte in range(CODE_BYTES):
        pairs = builder.load(vector(0, _ROW, builder.add(first, _INDEX(byte))), align=1)
        halves = builder.and_(pairs, _ROW([15] * LANES)), builder.lshr(pairs, _ROW([4] * LANES))
        for space, codes in enumerate(halves, 2 * byte):
            table, found = builder.load(vector(2, _TABLE, _INDEX(space)), align=1), _ROW(None)
            for lane in map(_INDEX, range(LANES)):
                value = builder.extract_element(table, builder.extract_element(codes, lane))
                found = builder.insert_element(found, value, lane)
            totals = call("uadd.sat", _ROW, totals, found)
    builder.store(totals, vector(3, _ROW, _INDEX(0)), align=1)
    return call("vector.reduce.umin", _BYTE, totals)


def _declare(context: Any, blocks: Any, block: Any, tables: Any, sums: Any) -> Any:
    return types.uint8(blocks, types.int64, tables, sums), _generate


sum_lookups: Callable[[Bytes, int, Bytes, Bytes], int] = intrinsic(_declare)
"""`sum_lookups(blocks, block, tables, sums)`, in a kernel, scores a block and gives its least sum.

`blocks` is (n, `CODE_BYTES`, `LANES`) with two codes in each byte, and `tables` has 16 values for
each code. `sums` gets each lane's total, or 255 if that is more. All must be contiguous.
"""
