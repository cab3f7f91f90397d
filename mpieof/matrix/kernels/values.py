"""Numbers inside a kernel. An operation on them computes nothing: it writes an LLVM instruction.

A value has a NumPy type, and is a scalar or a vector of several *lanes*. A Python number takes the
type of the value that it meets, and a scalar spreads over a vector's lanes. Other mixtures need
`astype`. Unlike Python's, `//` and `%` round towards zero.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

# Where the instructions of the kernel that is being built go.
BUILDER: ContextVar[Any] = ContextVar("builder")
INT32 = ir.IntType(32)


def llvm_type(dtype: np.dtype, lanes: int = 1) -> Any:
    """LLVM's name for `lanes` values of a NumPy type."""
    if dtype.kind == "f":
        scalar = {4: ir.FloatType, 8: ir.DoubleType}[dtype.itemsize]()
    else:
        scalar = ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return scalar if lanes == 1 else ir.VectorType(scalar, lanes)


def _operator(floats: str, signed: str, unsigned: str = "", reflected: bool = False) -> Any:
    """A method that writes the instruction named for its operands' kind of number."""

    def operate(self: "Value", other: "Operand") -> "Value":
        a, b = alike(other, self) if reflected else alike(self, other)
        name = {"f": floats, "i": signed}.get(a.dtype.kind, unsigned or signed)
        if not name:
            raise TypeError(f"this operator does not apply to {a.dtype}")
        return Value(getattr(BUILDER.get(), name)(a.llvm, b.llvm), a.dtype)

    return operate


def _both_ways(floats: str, signed: str, unsigned: str = "") -> tuple[Any, Any]:
    return _operator(floats, signed, unsigned), _operator(floats, signed, unsigned, reflected=True)


def _in_place(operate: Any) -> Any:
    def change(self: "Value", other: "Operand") -> "Value":
        self.set(operate(self, other))
        return self

    return change


def _comparison(symbol: str) -> Callable[["Value", Any], Any]:
    def compare(self: "Value", other: "Operand") -> "Value":
        a, b = alike(self, other)
        floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"  # NaN differs from all
        name = {"f": floats, "i": "icmp_signed"}.get(a.dtype.kind, "icmp_unsigned")
        return Value(getattr(BUILDER.get(), name)(symbol, a.llvm, b.llvm), bool)

    return compare


class Value:
    """A scalar or a vector, which never changes."""

    __array_ufunc__ = None  # so that NumPy's scalars leave their operators to this class

    def __init__(self, llvm: Any, dtype: DTypeLike) -> None:
        self._llvm, self.dtype = llvm, np.dtype(dtype)
        self.lanes: int = getattr(llvm.type, "count", 1)

    @property
    def llvm(self) -> Any:
        """The operand that stands for it in an instruction."""
        return self._llvm

    __add__, __radd__ = _both_ways("fadd", "add")
    __sub__, __rsub__ = _both_ways("fsub", "sub")
    __mul__, __rmul__ = _both_ways("fmul", "mul")
    __truediv__, __rtruediv__ = _both_ways("fdiv", "")
    __floordiv__, __rfloordiv__ = _both_ways("", "sdiv", "udiv")
    __mod__, __rmod__ = _both_ways("", "srem", "urem")
    __and__, __or__, __xor__ = (_operator("", name) for name in ("and_", "or_", "xor"))
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr", "lshr")
    __iadd__, __isub__, __imul__ = map(_in_place, (__add__, __sub__, __mul__))
    __iand__, __ior__ = map(_in_place, (__and__, __or__))
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __neg__(self) -> "Value":
        return self * -1

    def __invert__(self) -> "Value":
        return self ^ np.invert(np.zeros((), self.dtype))

    def __bool__(self) -> NoReturn:
        raise TypeError("a kernel's values are not known yet: use `when` or `select`")

    def set(self, value: "Operand") -> None:
        """Refuse to change: Python's own `x = x + 1` would be lost at the end of a loop's round."""
        raise TypeError("only a Variable can change; for an array write `a[i] = a[i] + x`")

    def fixed(self) -> "Value":
        """What it is now, even if it is a Variable that changes later."""
        return Value(self.llvm, self.dtype)

    def astype(self, dtype: DTypeLike) -> "Value":
        """The same numbers in another type. A float must be in range to become an integer."""
        old, new = self.dtype, np.dtype(dtype)
        if new.kind == "b":
            return self != 0
        wider = old.kind == "b" or new.itemsize > old.itemsize
        if old.kind == "f":
            name = {"i": "fptosi", "u": "fptoui"}.get(new.kind, "fpext" if wider else "fptrunc")
        elif new.kind == "f":
            name = "sitofp" if old.kind == "i" else "uitofp"
        else:
            name = ("sext" if old.kind == "i" else "zext") if wider else "trunc"
        return Value(getattr(BUILDER.get(), name)(self.llvm, llvm_type(new, self.lanes)), new)

    def view(self, dtype: DTypeLike) -> "Value":
        """The same bits as another type, in as many lanes as they fill."""
        new = np.dtype(dtype)
        lanes = self.lanes * self.dtype.itemsize // new.itemsize
        return Value(BUILDER.get().bitcast(self.llvm, llvm_type(new, lanes)), new)

    def spread(self, lanes: int) -> "Value":
        """A scalar in every lane of a vector."""
        if lanes == self.lanes:
            return self
        builder, empty = BUILDER.get(), llvm_type(self.dtype, lanes)(None)
        first = builder.insert_element(empty, self.llvm, INT32(0))
        everywhere = ir.VectorType(INT32, lanes)(None)
        return Value(builder.shuffle_vector(first, empty, everywhere), self.dtype)


class Variable(Value):
    """A value that `set` and `+=` change, so that it can be carried through a loop or out of it."""

    def __init__(self, start: "Operand") -> None:
        (start,), builder = alike(start), BUILDER.get()
        super().__init__(start.llvm, start.dtype)
        with builder.goto_entry_block():  # only there does LLVM turn a slot into a register
            self._slot = builder.alloca(start.llvm.type)
        self.set(start)

    @property
    def llvm(self) -> Any:
        return BUILDER.get().load(self._slot, typ=self._llvm.type)

    def set(self, value: "Operand") -> None:
        """Give it a new value of the same type."""
        BUILDER.get().store(alike(value, self)[0].llvm, self._slot)


Operand = Value | float | np.generic


def constant(number: Any, dtype: DTypeLike, lanes: int = 1) -> Value:
    """A Python number as a value."""
    dtype = np.dtype(dtype)
    if dtype.kind != "f" and number != int(number):
        raise TypeError(f"{number} is not of the type {dtype}")
    plain = float(number) if dtype.kind == "f" else int(number)
    return Value(llvm_type(dtype)(plain), dtype).spread(lanes)


def alike(*operands: Operand) -> list[Value]:
    """The operands as values of one type and one number of lanes."""
    values = [each for each in operands if isinstance(each, Value)]
    dtypes = {value.dtype for value in values} or {np.result_type(*operands)}
    if len(dtypes) > 1:
        raise TypeError(f"{' and '.join(map(str, dtypes))} do not mix: use `astype`")
    dtype, lanes = dtypes.pop(), max((value.lanes for value in values), default=1)
    typed = (each if isinstance(each, Value) else constant(each, dtype) for each in operands)
    return [value.spread(lanes) for value in typed]
