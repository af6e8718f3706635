"""Splits PTX into tokens, and reads literals."""

import re
import struct
from collections.abc import Callable
from typing import TypeVar

from cuda_clinic.emulator.ptx import Immediate

T = TypeVar("T")

# Dots stay inside a word, so `ld.global.u32` and `%tid.x` are one token each. Comments and debug sections, which are
# most of a -G build, match outside the group and so give no token.
_TOKEN = re.compile(
    r"""\s*(?: //[^\n]* | /\*.*?\*/ | \.section\b[^{}]*\{[^}]*\} | \Z
      | ( \d+\.?\d*[eE][-+]\d+ | [\w$%.]+(?:::[\w.]+)* | "(?:[^"\\\n]|\\.)*" | \S ) )""",
    re.VERBOSE | re.DOTALL,
)
_NAME = re.compile(r"[A-Za-z_$%][\w$]*")
END = ""


class ParseError(Exception):
    """The text is not PTX that this parser knows. `line` counts in the PTX."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(f"line {line} of the PTX: {message}")
        self.line = line


class Tokens:
    """A cursor over the tokens. `next` is the one that `take` would return, or END."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = [*filter(None, _TOKEN.findall(text)), END]
        self._index = 0
        self.next: str = self._tokens[0]

    def take(self) -> str:
        token = self.next
        if token == END:
            raise self.error("the text ends too early")
        self._index += 1
        self.next = self._tokens[self._index]
        return token

    def accept(self, token: str) -> bool:
        if self.next != token:
            return False
        self.take()
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(f"`{token}`")

    def skip_statement(self) -> None:
        while self.take() != ";":
            pass

    def name(self) -> str:
        if not _NAME.fullmatch(self.next):
            raise self.unexpected("a name")
        return self.take()

    def separated(self, read: Callable[[], T]) -> tuple[T, ...]:
        """One or more items with commas between them."""
        items = [read()]
        while self.accept(","):
            items.append(read())
        return tuple(items)

    def until(self, closer: str, read: Callable[[], T]) -> tuple[T, ...]:
        """Any number of items with commas between them, and then the closer."""
        items = () if self.next == closer else self.separated(read)
        self.expect(closer)
        return items

    def integer(self) -> int:
        literal = self.literal()
        if literal.kind != "int":
            raise self.error("expected an integer")
        return literal.value

    def offset(self) -> int:
        """An optional `+4`, `+-4` or `-4` after a name."""
        return self.integer() if self.accept("+") or self.next == "-" else 0

    def at_literal(self) -> bool:
        return self.next[:1].isdigit() or self.next == "-"

    def literal(self) -> Immediate:
        negative = self.accept("-")
        try:
            literal = _literal(self.next)
        except ValueError:
            raise self.unexpected("a number") from None
        self.take()
        if not negative:
            return literal
        if literal.kind == "int":
            return Immediate(-literal.value)
        return Immediate(literal.value ^ 1 << (31 if literal.kind == "f32" else 63), literal.kind)

    def unexpected(self, wanted: str) -> ParseError:
        return self.error(f"expected {wanted}, found " + (f"`{self.next}`" if self.next else "the end"))

    def error(self, message: str) -> ParseError:
        """Positions are worked out only here, which keeps the tokenizer a single pass of one regular expression."""
        starts = [match.start(1) for match in _TOKEN.finditer(self._text) if match[1]] + [len(self._text)]
        return ParseError(message, self._text.count("\n", 0, starts[self._index]) + 1)


def _literal(token: str) -> Immediate:
    text = token.lower()
    if text.startswith("0f") and len(text) == 10:
        return Immediate(int(text[2:], 16), "f32")
    if text.startswith("0d") and len(text) == 18:
        return Immediate(int(text[2:], 16), "f64")
    if not text[:1].isdigit():
        raise ValueError(token)
    if not text.startswith("0x") and ("." in text or "e" in text):
        return Immediate(int.from_bytes(struct.pack("<d", float(text)), "little"), "f64")
    text = text.removesuffix("u")
    return Immediate(int(text, 8 if text[0] == "0" and text.isdigit() else 0))
