"""The C++ types of a kernel's parameters, with the size and member offsets of each struct.

PTX keeps only sizes. So a probe is appended to the source: templates that spell each type as a few integers, in
`__device__` arrays whose initial values are then read from the PTX. It rides along in the compile that the kernel
needs anyway, and changes no line number. Where the probe does not compile, the source is compiled without it, and a
smaller probe is tried for a kernel when it is first asked about.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cuda_clinic.emulator import declarations, ptx
from cuda_clinic.emulator.compile import Compiled, CompileError, assembler_log, compile_cuda
from cuda_clinic.emulator.parse import parse

Category = Literal["void", "bool", "int", "float", "complex", "struct"]
_PREFIX = "clinic_probe_"
_BASIC: dict[str, Category] = {
    "void": "void",
    "bool": "bool",
    "char": "int",
    "signed char": "int",
    **{f"{sign}{name}": "int" for name in ("short", "int", "long", "long long") for sign in ("", "unsigned ")},
    "unsigned char": "int",
    "float": "float",
    "double": "float",
}
_HEADER_TYPES: dict[str, dict[str, Category]] = {
    "cuda_fp16.h": {"__half": "float"},
    "cupy/complex.cuh": {"complex<float>": "complex", "complex<double>": "complex"},
}
_HEADER_VECTORS = {"cuda_fp16.h": ("__half2",), "cuComplex.h": ("float2", "double2")}
_ENUM = -1
_VECTOR = re.compile(r"\b(?:u?(?:char|short|int)|float)[1-4]\b|\b(?:u?long(?:long)?|double)[12]\b")
# Every name has the prefix, because the student's macros are still in force here.
_TEMPLATES = """
template <class @T, class = void> struct @size { enum { @bytes = 0 }; };
template <class @T> struct @size<@T, decltype((void)sizeof(@T))> { enum { @bytes = sizeof(@T) }; };
template <class @T> struct @id { enum { @is = __is_enum(@T) ? -1 : -2 }; };
template <class @T> struct @type {
    enum { @is = @id<@T>::@is, @bytes = @size<@T>::@bytes, @stars = 0, @count = 1 };
};
template <class @T> struct @type<const @T> : @type<@T> {};
template <class @T> struct @type<volatile @T> : @type<@T> {};
template <class @T> struct @type<const volatile @T> : @type<@T> {};
template <class @T> struct @type<@T*> : @type<@T> { enum { @stars = @type<@T>::@stars + 1, @count = 1 }; };
template <class @T> struct @type<@T* __restrict__> : @type<@T*> {};
template <class @T> struct @type<@T&> : @type<@T*> {};
template <class @T, size_t @N> struct @type<@T[@N]> : @type<@T> { enum { @count = @type<@T>::@count * @N }; };
template <class @T, size_t @N> struct @type<const @T[@N]> : @type<@T[@N]> {};
template <class @T, size_t @N> struct @type<volatile @T[@N]> : @type<@T[@N]> {};
struct @row { int @known, @is, @bytes, @stars, @count, @offset; };
template <class @T> constexpr @row @describe(int @offset) {
    return {1, @type<@T>::@is, @type<@T>::@bytes, @type<@T>::@stars, @type<@T>::@count, @offset};
}
template <int @N> struct @table { @row @rows[@N + 1]; };
template <class... @A> constexpr @table<sizeof...(@A)> @parameters(void (*)(@A...)) { return {{@describe<@A>(0)...}}; }
"""


@dataclass(frozen=True)
class Field:
    name: str
    offset: int
    type: "Type"


@dataclass(frozen=True)
class Type:
    """`count` values, each a base type behind `stars` pointers. `fields` is empty where a struct's are unknown."""

    name: str
    category: Category
    base_size: int
    stars: int = 0
    count: int = 1
    fields: tuple[Field, ...] = ()

    @property
    def size(self) -> int:
        return (8 if self.stars else self.base_size) * self.count

    @property
    def pointee(self) -> "Type":
        return replace(self, stars=self.stars - 1, count=1)

    def __str__(self) -> str:
        return self.name + "*" * self.stars + (f"[{self.count}]" if self.count > 1 else "")


@dataclass(frozen=True)
class Parameter:
    name: str  # empty if it has none
    type: Type


class Program:
    """Compiled source that can tell its kernels' parameters. Raises CompileError and ParseError."""

    def __init__(
        self,
        source: str,
        options: Sequence[str] = (),
        name_expressions: Sequence[str] = (),
        architecture: int | None = None,
        debug: bool = False,
    ) -> None:
        self.source = source
        self._settings = (tuple(options), tuple(name_expressions), architecture, debug)
        self._types: dict[str, tuple[Type, ...] | None] = {}
        kernels = list(dict.fromkeys([*declarations.plain_kernels(source), *name_expressions]))
        try:
            compiled, self.module = self._probe(kernels, declarations.structs(source) | _vectors(source))
        except CompileError:
            compiled = self._compile("")
            self.module = parse(compiled.ptx)
        self.lowered_names, self.log = compiled.lowered_names, compiled.log
        self.module.source, self.module.compiler = source, self

    def assembler_log(self) -> str:
        try:
            return assembler_log(self.source, *self._settings)
        except CompileError:
            return ""

    def debug_ptx(self) -> str:
        options, name_expressions, architecture, _ = self._settings
        try:
            return compile_cuda(self.source, options, name_expressions, architecture, debug=True).ptx
        except CompileError:
            return ""

    def parameters(self, kernel: str) -> tuple[Parameter, ...] | None:
        """The parameters of the kernel with a name or name expression; None when the compiler will not say."""
        if kernel not in self._types:
            try:
                self._probe([kernel], {})
            except CompileError:
                self._types[kernel] = None
        types = self._types[kernel]
        if types is None:
            return None
        names = declarations.kernels(self.source).get(kernel.partition("<")[0].rpartition(":")[2].strip(), ())
        return tuple(map(Parameter, names if len(names) == len(types) else [""] * len(types), types))

    def _compile(self, probe: str) -> Compiled:
        return compile_cuda(self.source + probe, *self._settings)

    def _probe(self, kernels: Sequence[str], structs: Mapping[str, Sequence[str]]) -> tuple[Compiled, ptx.Module]:
        basic = dict(_BASIC)
        for header, types in _HEADER_TYPES.items():
            basic |= types if header in self.source else {}
        compiled = self._compile("\n\n" + "\n".join(_probe_lines(kernels, [*basic, *structs], structs)))
        module = parse(compiled.ptx)
        tables = {name: module.variables.pop(name) for name in list(module.variables) if name.startswith(_PREFIX)}
        reader = _Reader(tables, basic, structs)
        self._types |= {kernel: reader.parameters(number) for number, kernel in enumerate(kernels)}
        return compiled, module


def _vectors(source: str) -> dict[str, tuple[str, ...]]:
    """The built-in vector types that the source mentions, as the structs that they are."""
    names = _VECTOR.findall(source) + [
        name for header in _HEADER_VECTORS if header in source for name in _HEADER_VECTORS[header]
    ]
    return {name: tuple("xyzw"[: int(name[-1])]) for name in names}


def _probe_lines(kernels: Sequence[str], types: Sequence[str], structs: Mapping[str, Sequence[str]]) -> Iterator[str]:
    lines = [_TEMPLATES]
    for number, name in enumerate(types):
        lines.append(f"template <> struct @id<{name}> {{ enum {{ @is = {number} }}; }};")
        if structs.get(name):
            rows = (
                f"@describe<decltype({name}::{each})>(__INTADDR__(&(({name}*)0)->{each}))" for each in structs[name]
            )
            lines.append(f"__device__ @row @struct_{number}[] = {{{', '.join(rows)}}};")
    lines.sort(key=lambda line: line.startswith("__device__"))  # a type gets its number before its first use
    for number, kernel in enumerate(kernels):
        lines.append(f"__device__ auto @kernel_{number} = @parameters((decltype(&{kernel.lstrip('&')}))0);")
    return (line.replace("@", _PREFIX) for line in lines)


class _Reader:
    """Turns the probe's tables back into types."""

    def __init__(
        self, tables: Mapping[str, ptx.Variable], basic: Mapping[str, Category], structs: Mapping[str, Sequence[str]]
    ) -> None:
        self._tables, self._basic, self._structs = tables, basic, structs
        self._names = [*basic, *structs]

    def parameters(self, number: int) -> tuple[Type, ...] | None:
        table = self._tables.get(f"{_PREFIX}kernel_{number}")
        return tuple(self._type(row, top=True) for row in _rows(table)) if table else None

    def _type(self, row: list[int], top: bool = False) -> Type:
        number, size, stars, count, _ = row
        if number < 0:
            return (
                Type("enum", "int", size, stars, count) if number == _ENUM else Type("", "struct", size, stars, count)
            )
        name = self._names[number]
        if name in self._basic:
            return Type(name, self._basic[name], size, stars, count)
        # Structs may point to each other in a circle, so only a parameter's own pointer is followed.
        return Type(name, "struct", size, stars, count, self._fields(number) if top or not stars else ())

    def _fields(self, number: int) -> tuple[Field, ...]:
        table = self._tables.get(f"{_PREFIX}struct_{number}")
        members = zip(self._structs[self._names[number]], _rows(table) if table else [], strict=False)
        return tuple(Field(name, row[-1], self._type(row)) for name, row in members)


def _rows(table: ptx.Variable) -> list[list[int]]:
    rows = np.frombuffer(table.data.ljust(table.size, b"\0"), np.int32).reshape(-1, 6)
    return rows[rows[:, 0] == 1, 1:].tolist()
