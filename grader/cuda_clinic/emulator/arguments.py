"""What a launch is given."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class View:
    """The elements of an array that is not contiguous. The first lies at the argument's address."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    itemsize: int


@dataclass(frozen=True)
class Argument:
    """The bytes for one kernel parameter. Everything else here only serves the findings."""

    data: bytes  # cut, or padded with zeros, to the parameter's size
    name: str = ""  # the parameter's name in the kernel
    dtype: np.dtype | None = None  # the fields of a struct passed by value
    view: View | None = None
