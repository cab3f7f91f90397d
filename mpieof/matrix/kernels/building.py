"""From a kernel's Python function to machine code, by llvmlite. A call frees the GIL."""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache as cached
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numpy as np
from llvmlite import ir

from mpieof.matrix.kernels import cache
from mpieof.matrix.kernels.choice import BuildError
from mpieof.matrix.kernels.language import Array
from mpieof.matrix.kernels.values import BUILDER, Value, llvm_type

_LLVM_LOCK = threading.Lock()  # LLVM serves one thread at a time
_INDEX = np.dtype(np.int64)
_OPTIMIZATION = 3
_FOLDER_KEY = cache.key_of_python(Path(__file__).parent)

# What a version of a kernel takes for an argument: a type, and its dimensions (0 for a number).
ArrayType = tuple[np.dtype, int]


class Processor(NamedTuple):
    """What code is built for, in LLVM's words."""

    name: str
    features: str

    def _has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def register_bytes(self) -> int:
        """The size of a vector register."""
        return 64 if self._has("avx512f") else 32 if self._has("avx") else 16

    @property
    def registers(self) -> int:
        """How many vector registers there are."""
        return 16 if self._has("sse2") and not self._has("avx512f") else 32


@contextmanager
def _llvm() -> Iterator[Any]:
    """LLVM itself, which is loaded only now. Its failures become BuildError."""
    try:
        with _LLVM_LOCK:
            from llvmlite import binding

            yield binding
    except Exception as error:  # another release of llvmlite may fail in any way
        raise BuildError(f"{type(error).__name__}: {error}".splitlines()[0]) from error


@cached
def processor() -> Processor:
    """This machine's processor. Raises BuildError if it can run no kernel."""
    with _llvm() as llvm:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.check_jit_execution()
        return Processor(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


class Kernel:
    """A function in the terms of `language`, with a version for each way in which it is called.

    Positional arguments are arrays and numbers, which reach the function as an Array or a Value.
    Keyword arguments reach it as they are, and are constants of the version. Results go into
    arrays. A version is built, or fetched from the cache, on its first call, which may raise
    BuildError.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._versions: dict[object, Callable[..., None]] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any, **constants: Any) -> None:
        words: list[Any] = []
        kinds = tuple([_take(argument, words) for argument in arguments])
        key = processor(), kinds, *constants.items()
        with self._lock:
            if (version := self._versions.get(key)) is None:
                version = self._versions[key] = self._build(kinds, constants)
        version(*words)

    def _build(
        self, kinds: tuple[ArrayType, ...], constants: dict[str, Any]
    ) -> Callable[..., None]:
        function, target = self._function, processor()
        # To write a kernel out takes longer than to load it, so this folder's go by their Python.
        if function.__module__.startswith(f"{__package__}.") and _FOLDER_KEY:
            recipe: object = _FOLDER_KEY, function.__module__, function.__name__, kinds, constants
        else:
            recipe = self.source(kinds, constants)
        with _llvm() as llvm:
            release = llvmlite.__version__, llvm.llvm_version_info, _OPTIMIZATION
            key = cache.key_of(recipe, target, llvm.get_process_triple(), release)
            if (code := cache.fetch(key)) is None:
                machine, source = _machine(llvm, target), self.source(kinds, constants)
                cache.keep(key, code := machine.emit_object(_optimized(llvm, machine, source)))
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(llvm, target))
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            address = engine.get_function_address(self._function.__name__)
        words = (c_type for kind in kinds for _, c_type in _word_types(kind))
        version: Any = ctypes.CFUNCTYPE(None, *words)(address)
        version.engine = engine  # it owns the memory that holds the code
        return version

    def source(self, kinds: tuple[ArrayType, ...], constants: dict[str, Any]) -> str:
        """A version in LLVM's language."""
        types = [word for kind in kinds for word, _ in _word_types(kind)]
        module = ir.Module()
        function = ir.Function(
            module, ir.FunctionType(ir.VoidType(), types), self._function.__name__
        )
        function.attributes.add("nounwind")
        builder, words = ir.IRBuilder(function.append_basic_block()), iter(function.args)

        def parameter(dtype: np.dtype, dimensions: int) -> Array | Value:
            if not dimensions:
                return Value(next(words), dtype)
            start, sizes = (
                next(words),
                [Value(next(words), _INDEX) for _ in range(2 * dimensions - 1)],
            )
            return Array(start, dtype, sizes[:dimensions], sizes[dimensions:])

        previous = BUILDER.set(builder)
        try:
            self._function(*(parameter(*kind) for kind in kinds), **constants)
        finally:
            BUILDER.reset(previous)
        builder.ret_void()
        return str(module)


kernel = Kernel  # the spelling for a decorator


def suits(array: np.ndarray) -> bool:
    """Whether an array is in native byte order and has a contiguous last axis."""
    spaced = array.strides[-1] != array.itemsize and array.shape[-1] > 1 and array.size
    return array.dtype.isnative and not spaced


def _take(argument: Any, words: list[Any]) -> ArrayType:
    """An argument's kind. What the machine code is given for it is added to `words`."""
    array = np.asarray(argument)
    if not array.ndim:
        words.append(array.item())
    elif not isinstance(argument, np.ndarray):
        raise TypeError("a kernel takes only arrays and numbers")
    elif not suits(array):
        raise ValueError("a kernel needs arrays in native byte order, with a contiguous last axis")
    else:
        words += array.ctypes.data, *array.shape, *array.strides[:-1]
    return array.dtype, array.ndim


def _word_types(kind: ArrayType) -> list[tuple[Any, Any]]:
    """The types of those words, for LLVM and for ctypes."""
    dtype, dimensions = kind
    if not dimensions:
        return [(llvm_type(dtype), np.ctypeslib.as_ctypes_type(dtype))]
    sizes = [(llvm_type(_INDEX), ctypes.c_int64)] * (2 * dimensions - 1)
    return [(ir.PointerType(), ctypes.c_void_p), *sizes]


def _machine(llvm: Any, target: Processor) -> Any:
    family = llvm.Target.from_triple(llvm.get_process_triple())
    return family.create_target_machine(target.name, target.features, _OPTIMIZATION, jit=True)


def _optimized(llvm: Any, machine: Any, source: str) -> Any:
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(_OPTIMIZATION))
    passes.getModulePassManager().run(module, passes)
    return module
