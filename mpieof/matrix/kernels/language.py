"""Arrays, loops and functions inside a kernel. Nothing here checks bounds.

A kernel's Python function runs once, to write the machine code. So Python's own `for` unrolls, and
its `if` chooses between versions; `loop` and `when` are their twins for the time when it runs:

    @kernel
    def add_squares(rows, sums, *, lanes):
        with loop(rows.shape[0]) as i:
            squares = Variable(constant(0, sums.dtype, lanes))
            with loop(0, rows.shape[1], lanes) as j:
                x = rows.load(i, j, lanes=lanes).astype(sums.dtype)
                squares.set(fma(x, x, squares))
            sums[i] = sums[i] + total(squares)

LLVM also makes vectors of a plain loop over scalars, unless that would reorder a sum of floats.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from mpieof.matrix.kernels.values import (
    BUILDER,
    INT32,
    Operand,
    Value,
    Variable,
    alike,
    constant,
    llvm_type,
)

Index = Value | int
_BYTE: np.dtype = np.dtype(np.uint8)


class Array:
    """A NumPy array whose last axis is contiguous. `strides` are those of the others, in bytes."""

    def __init__(
        self, start: Any, dtype: np.dtype, shape: list[Value], strides: list[Value]
    ) -> None:
        self._start, self.dtype, self.shape, self.strides = start, dtype, shape, strides
        self._stored = _BYTE if dtype.kind == "b" else dtype

    def _pointer(self, index: Index | Sequence[Index]) -> Any:
        *outer, last = index if isinstance(index, Sequence) else [index]
        steps = [(i * stride, _BYTE) for i, stride in zip(outer, self.strides, strict=True)]
        pointer = self._start
        for count, unit in [*steps, (last, self._stored)]:
            offset, entry = alike(count)[0].astype(np.int64).llvm, llvm_type(unit)
            pointer = BUILDER.get().gep(pointer, [offset], source_etype=entry)
        return pointer

    def address(self, *index: Index) -> Value:
        """Where an entry lies in memory, for `prefetch`."""
        return Value(BUILDER.get().ptrtoint(self._pointer(index), ir.IntType(64)), np.int64)

    def load(self, *index: Index, lanes: int) -> Value:
        """The vector that starts at an entry and runs along the last axis."""
        kind = llvm_type(self._stored, lanes)
        stored = BUILDER.get().load(self._pointer(index), typ=kind, align=1)
        return Value(stored, self._stored).astype(self.dtype)

    def load_strip(self, *index: Index, strip: "Strip", otherwise: float = 0) -> Value:
        """A strip of the line at `index`, with `otherwise` in the lanes beyond the line's end."""
        if strip.mask is None:
            return self.load(*index, strip.start, lanes=strip.lanes)
        rest = constant(otherwise, self.dtype, strip.lanes)
        operands = [self._pointer((*index, strip.start)), INT32(1), strip.mask.llvm, rest.llvm]
        name = f"masked.load.{_suffix(rest)}.p0"
        return Value(_intrinsic(name, rest.llvm.type, operands), self.dtype)

    def store_strip(self, *index: Index, strip: "Strip", value: Value) -> None:
        """Store those lanes of a vector that lie within the line at `index`."""
        if strip.mask is None:
            self[*index, strip.start] = value
            return
        operands = [value.llvm, self._pointer((*index, strip.start)), INT32(1), strip.mask.llvm]
        _intrinsic(f"masked.store.{_suffix(value)}.p0", ir.VoidType(), operands)

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Value:
        return self.load(*(index if isinstance(index, tuple) else (index,)), lanes=1)

    def __setitem__(self, index: Index | tuple[Index, ...], value: Operand) -> None:
        """Store a scalar, or a vector from that entry on."""
        typed = alike(value, constant(0, self.dtype))[0]
        BUILDER.get().store(typed.astype(self._stored).llvm, self._pointer(index), align=1)


@contextmanager
def loop(start: Index, stop: Index | None = None, step: Index = 1) -> Iterator[Value]:
    """Run a block for each number of `range(start, stop, step)`. The step must be positive."""
    if stop is None:
        start, stop = 0, start
    # LLVM unrolls a loop more readily if it counts its rounds one by one.
    first, end, stride = (each.fixed() for each in alike(start, stop, step))
    builder, done, rounds = BUILDER.get(), Variable(0), (end - first + stride - 1) // stride
    test, body, after = (builder.append_basic_block(name) for name in ("test", "body", "after"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch((done < rounds).llvm, body, after)
    builder.position_at_end(body)
    yield first + done * stride
    done += 1
    builder.branch(test)
    builder.position_at_end(after)


class Strip(NamedTuple):
    """A vector's worth of a line. Only a line's last strip has a `mask` of the lanes within it."""

    start: Value
    lanes: int
    mask: Value | None


def strips(start: Index, stop: Value, lanes: int) -> Iterator[Strip]:
    """Python's `for` over these runs a block on all of `start:stop`, and reaches no further."""
    rest = (stop - start) % lanes
    with loop(start, stop - rest, lanes) as j:
        yield Strip(j, lanes, None)
    with when(rest > 0):
        numbers = Value(ir.VectorType(INT32, lanes)(list(range(lanes))), np.int32)
        yield Strip(stop - rest, lanes, numbers < rest.astype(np.int32))


def when(condition: Value) -> AbstractContextManager[object]:
    """Run a block only if a scalar condition holds."""
    return BUILDER.get().if_then(condition.llvm)


def select(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    """NumPy's `where`."""
    a, b = alike(chosen, otherwise)
    lanes = max(a.lanes, condition.lanes)
    return Value(
        BUILDER.get().select(condition.llvm, *(v.spread(lanes).llvm for v in (a, b))), a.dtype
    )


def minimum(a: Value, b: Operand) -> Value:
    """The smaller, or `a` if either is NaN."""
    return select(a > b, b, a)


def maximum(a: Value, b: Operand) -> Value:
    """The larger, or `a` if either is NaN."""
    return select(a < b, b, a)


def shuffle(a: Value, b: Value, picks: Sequence[int]) -> Value:
    """The vector of those lanes of `a` and `b`, numbered end to end, that `picks` lists."""
    mask = ir.VectorType(INT32, len(picks))([int(pick) for pick in picks])
    return Value(BUILDER.get().shuffle_vector(a.llvm, b.llvm, mask), a.dtype)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a · b + c, in one instruction and with one rounding where the processor has that."""
    values = alike(a, b, c)
    operands = [value.llvm for value in values]
    name = f"fmuladd.{_suffix(values[0])}"
    return Value(_intrinsic(name, operands[0].type, operands), values[0].dtype)


def square_root(a: Value) -> Value:
    """NumPy's `sqrt`."""
    return Value(_intrinsic(f"sqrt.{_suffix(a)}", a.llvm.type, [a.llvm]), a.dtype)


def total(vector: Value) -> Value:
    """The sum of a vector's lanes, in whatever order is quickest."""
    if vector.lanes == 1:
        return vector.fixed()
    scalar, suffix = llvm_type(vector.dtype), _suffix(vector)
    if vector.dtype.kind != "f":
        return Value(_intrinsic(f"vector.reduce.add.{suffix}", scalar, [vector.llvm]), vector.dtype)
    name, operands = f"vector.reduce.fadd.{suffix}", [scalar(-0.0), vector.llvm]
    return Value(_intrinsic(name, scalar, operands, fastmath=["reassoc"]), vector.dtype)


def prefetch(address: Value) -> None:
    """Start to bring the line at an address into the cache. Any address is safe."""
    pointer = BUILDER.get().inttoptr(address.llvm, ir.PointerType())
    for_reading, into_every_level, as_data = INT32(0), INT32(3), INT32(1)
    _intrinsic("prefetch.p0", ir.VoidType(), [pointer, for_reading, into_every_level, as_data])


def _suffix(value: Value) -> str:
    """How the names of LLVM's built-in functions spell a type, such as v16f32."""
    scalar = llvm_type(value.dtype).intrinsic_name
    return scalar if value.lanes == 1 else f"v{value.lanes}{scalar}"


def _intrinsic(name: str, result: Any, operands: list[Any], **flags: Any) -> Any:
    builder, name = BUILDER.get(), f"llvm.{name}"
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, operands, **flags)
