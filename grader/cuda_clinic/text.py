"""Turn the bytes of a user's file into text."""

import math
from typing import NamedTuple

from cuda_clinic.errors import ClinicError

# Latin-1 takes any bytes, so there is always a reading, and a file in another code page is written back unchanged.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252", "latin_1"]


class Decoded(NamedTuple):
    text: str
    encoding: str  # the codec that writes the text back as it came


def decode(content: bytes, encoding: str | None = None) -> Decoded:
    """Read `content` in the likeliest of ENCODINGS, or in the `encoding` that the user named."""
    from charset_normalizer import from_bytes  # not at the top, because workers import this module and never call it

    if encoding:
        try:
            return Decoded(content.decode(encoding), encoding)
        except LookupError as error:
            raise ClinicError(f"There is no encoding called {encoding!r}. Try one such as cp1251 or gbk.") from error
        except UnicodeError as error:
            raise ClinicError(f"The file is not {encoding} text. Name another encoding, or none.") from error
    readings = from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # The library ranks readings by how much they look like prose. Code and short lists do not, so UTF-8 goes first.
    best = min(readings, key=lambda reading: (_is_full_of_zeros(str(reading)), reading.encoding != "utf_8"))
    return Decoded(str(best), "utf_8_sig" if best.bom and best.encoding == "utf_8" else best.encoding)


def _is_full_of_zeros(text: str) -> bool:
    """UTF-16 is often valid UTF-8 too, but then it reads like this."""
    return text.rstrip("\0").count("\0") > len(text) // 8
