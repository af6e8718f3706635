"""Formats a kernel's `printf`, from its template and the buffer into which the compiler packed its arguments."""

import math
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

from cuda_clinic.emulator.addresses import round_up

# The driver knows fewer specifiers than C does. It prints others, such as %zu and %.*f, as they stand.
_SPECIFIER = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>\*|\d*)(?:\.(?P<precision>\d*))?(?P<size>hh|h|ll|l|)"
    r"(?P<kind>[diouxXcspfFeEgGaA%])"
)
# The bytes that an integer takes from the buffer, and how many of them count. The driver does take 8 for `hh`.
_INTEGER_SIZES = {"hh": (8, 1), "h": (4, 2), "": (4, 4), "l": (8, 8), "ll": (8, 8)}
# A width from an unset variable must not exhaust the memory. The GPU's own output buffer is of this order too.
_WIDEST = 1 << 20


@dataclass(frozen=True)
class Printed:
    """`arguments` counts those that were read, which is what a kernel's `printf` returns."""

    text: str
    arguments: int


def format_printf(
    template: bytes, read_argument: Callable[[int, int], bytes], read_string: Callable[[int], bytes]
) -> Printed:
    """`read_argument` takes an offset in the buffer and a size. `read_string` takes an address."""
    arguments = _Arguments(read_argument, read_string)
    # Latin-1 maps bytes to characters one to one, so widths count bytes, as in C.
    text = _SPECIFIER.sub(lambda match: _format(match, arguments), template.decode("latin-1"))
    return Printed(text.encode("latin-1").decode(errors="replace"), arguments.count)


@dataclass
class _Arguments:
    read: Callable[[int, int], bytes]
    read_string: Callable[[int], bytes]
    offset: int = 0
    count: int = 0

    def take(self, size: int) -> bytes:
        """Each argument is aligned to its own size."""
        start = round_up(self.offset, size)
        self.offset, self.count = start + size, self.count + 1
        return self.read(start, size)

    def integer(self, size: str, signed: bool) -> int:
        taken, used = _INTEGER_SIZES[size]
        return int.from_bytes(self.take(taken)[:used], "little", signed=signed)


@dataclass
class _Field:
    flags: str
    width: int
    precision: int | None

    def sign(self, negative: bool) -> str:
        return "-" if negative else next((flag for flag in "+ " if flag in self.flags), "")

    def pad(self, body: str, prefix: str = "", zeros: bool = False) -> str:
        if "-" in self.flags:
            return (prefix + body).ljust(self.width)
        if zeros and "0" in self.flags:
            return prefix + body.rjust(self.width - len(prefix), "0")
        return (prefix + body).rjust(self.width)


def _format(match: re.Match[str], arguments: _Arguments) -> str:
    kind = match["kind"]
    if kind == "%":
        return "%"
    field = _read_field(match, arguments)
    if kind in "diouxX":
        return _integer(field, kind, arguments.integer(match["size"], signed=kind in "di"))
    if kind == "c":
        return field.pad(chr(arguments.take(4)[0]))
    if kind not in "sp":
        return _float(field, kind, struct.unpack("<d", arguments.take(8))[0])
    address = arguments.integer("ll", signed=False)
    if kind == "p":
        return field.pad(hex(address) if address else "(nil)")
    return field.pad((arguments.read_string(address).decode("latin-1") if address else "(null)")[: field.precision])


def _read_field(match: re.Match[str], arguments: _Arguments) -> _Field:
    width = arguments.integer("", signed=True) if match["width"] == "*" else _count(match["width"])
    precision = None if match["precision"] is None else _count(match["precision"])
    return _Field(match["flags"] + "-" * (width < 0), min(abs(width), _WIDEST), precision)


def _count(digits: str) -> int:
    return min(int(digits[:20] or 0), _WIDEST)


def _integer(field: _Field, kind: str, value: int) -> str:
    digits = format(abs(value), kind if kind in "oxX" else "d")
    if field.precision is not None:
        digits = digits.lstrip("0").rjust(field.precision, "0")
    prefix = field.sign(value < 0) if kind in "di" else ""
    if "#" in field.flags and kind in "xX" and value:
        prefix = "0" + kind
    if "#" in field.flags and kind == "o" and not digits.startswith("0"):
        digits = "0" + digits
    return field.pad(digits, prefix, zeros=field.precision is None)


def _float(field: _Field, kind: str, value: float) -> str:
    prefix = field.sign(math.copysign(1, value) < 0)
    if not math.isfinite(value):
        text = field.pad(str(abs(value)), prefix)
    elif kind in "aA":
        text = field.pad(_hexadecimal(abs(value), field), prefix + "0x", zeros=True)
    else:
        precision = 6 if field.precision is None else field.precision
        text = field.pad(format(abs(value), f"{'#' * ('#' in field.flags)}.{precision}{kind}"), prefix, zeros=True)
    return text.upper() if kind.isupper() else text


def _hexadecimal(value: float, field: _Field) -> str:
    significand, exponent = value.hex().removeprefix("0x").split("p")
    whole, fraction = significand.split(".")
    fraction = fraction.rstrip("0")
    if field.precision is not None and field.precision < len(fraction):
        rounded = round(math.ldexp(float.fromhex(significand), 4 * field.precision))
        digits = f"{rounded:0{field.precision + 1}x}"
        whole, fraction = digits[0], digits[1:]
    fraction = fraction.ljust(field.precision or 0, "0")
    return f"{whole}{'.' if fraction or '#' in field.flags else ''}{fraction}p{exponent}"
