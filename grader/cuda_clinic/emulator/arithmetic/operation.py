"""What an arithmetic instruction is to the executor, and the table from opcodes to their builders."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Operation:
    """A pure function of an instruction's source operands, for many lanes at once.

    `apply` takes one 1-D array for each of `sources`, of that dtype and of length n or 1. It returns an array of the
    dtype in `results`, or a tuple of them when there are several. It never writes to an argument, but may return one
    or a view of one. Call it under `np.errstate(all="ignore")`.

    Predicates are bool, f16 is float16, bf16 is uint16, and packed pairs are uint32. A register that is wider than
    its operand's dtype is cut down on the way in, and extended by the dtype's signedness on the way out.
    The carry flag is an extra last bool source if `reads_carry`, and an extra last bool result if `writes_carry`.
    """

    sources: tuple[np.dtype, ...]
    results: tuple[np.dtype, ...]
    apply: Callable[..., Any]
    reads_carry: bool = False
    writes_carry: bool = False
