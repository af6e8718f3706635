"""Declarations of variables and parameters, with their initialisers."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from cuda_clinic.emulator.parse.tokens import Tokens
from cuda_clinic.emulator.ptx import TYPE_SIZES, Immediate, Relocation, Variable

SPACES = frozenset({".global", ".const", ".shared", ".local", ".param", ".reg", ".tex"})
_LARGEST_INITIALISER = 1 << 30


def read_head(tokens: Tokens, extern: bool = False) -> Variable:
    """Everything before the name, as a nameless variable of one element."""
    words: list[str] = []
    align, managed = 0, False
    while tokens.next.startswith("."):
        words += tokens.take().split(".")[1:]
        if words[-1] == "align":
            alignment = tokens.integer()
            # After `.ptr` it is the alignment of what the parameter points to.
            align = align if "ptr" in words else alignment
        elif words[-1] == "attribute":
            tokens.expect("(")
            managed = ".managed" in tokens.until(")", tokens.take)
    kind = next((word for word in words if word in TYPE_SIZES), None)
    if kind is None or f".{words[0]}" not in SPACES:
        raise tokens.unexpected("a state space and a type")
    size = TYPE_SIZES[kind] * next((int(word[1]) for word in words if word in ("v2", "v4", "v8")), 1)
    return Variable("", words[0], kind, size, align or size, extern=extern, managed=managed)


def read_variable(tokens: Tokens, head: Variable) -> Variable:
    """The name, the dimensions and the initialiser."""
    name = tokens.name()
    shape = []
    while tokens.accept("["):
        shape.append(0 if tokens.next == "]" else tokens.integer())
        tokens.expect("]")
    variable = replace(head, name=name, size=head.size * math.prod(shape), is_array=bool(shape))
    if not tokens.accept("="):
        return variable
    initialiser = _Initialiser(tokens, head.type)
    initialiser.read([head.size * math.prod(shape[depth:]) for depth in range(1, len(shape) + 1)])
    data = bytes(initialiser.data)
    if 0 < variable.size < len(data):
        raise tokens.error(f"too many initial values for `{name}`")
    return replace(variable, size=variable.size or len(data), data=data, relocations=tuple(initialiser.relocations))


def read_parameters(tokens: Tokens) -> tuple[Variable, ...]:
    """An optional list in parentheses."""
    if not tokens.accept("("):
        return ()
    return tokens.until(")", lambda: read_variable(tokens, read_head(tokens)))


@dataclass
class _Initialiser:
    tokens: Tokens
    type: str
    data: bytearray = field(default_factory=bytearray)
    relocations: list[Relocation] = field(default_factory=list)

    def read(self, strides: list[int]) -> None:
        """`strides` holds the size in bytes of an item at each depth of braces."""
        if self.tokens.accept("{"):
            self.tokens.until("}", lambda: self._read_item(strides))
        elif not self.tokens.at_literal():
            self._read_address(TYPE_SIZES[self.type], 0)
        else:
            self._read_number()

    def _read_item(self, strides: list[int]) -> None:
        end = len(self.data) + (strides[0] if strides else 0)
        if end > _LARGEST_INITIALISER:
            raise self.tokens.error("the initialiser is too large")
        self.read(strides[1:])
        self.data += bytes(max(0, end - len(self.data)))

    def _read_number(self) -> None:
        literal = self.tokens.literal()
        if self.tokens.accept("("):  # `0xFF00(address)` is one byte of an address, in a packed struct.
            self._read_address(1, (literal.value.bit_length() - 1) // 8)
            self.tokens.expect(")")
        else:
            self.data += self._encode(literal)

    def _encode(self, literal: Immediate) -> bytes:
        size = TYPE_SIZES[self.type]
        if literal.kind != "int" and self.type in ("f32", "f64"):
            return literal.array(np.dtype(f"f{size}")).tobytes()
        return (literal.value % 256**size).to_bytes(size, "little")

    def _read_address(self, size: int, first_byte: int) -> None:
        symbol = self.tokens.name()
        if symbol == "generic" and self.tokens.accept("("):
            symbol = self.tokens.name()
            self.tokens.expect(")")
        self.relocations.append(Relocation(len(self.data), size, symbol, self.tokens.offset(), first_byte))
        self.data += bytes(size)
