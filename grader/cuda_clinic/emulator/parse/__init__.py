"""PTX text to the syntax tree in `ptx`."""

from cuda_clinic.emulator.parse.module import parse
from cuda_clinic.emulator.parse.tokens import ParseError

__all__ = ["ParseError", "parse"]
