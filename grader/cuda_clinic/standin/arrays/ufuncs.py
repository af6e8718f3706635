"""`cupy.ufunc`: NumPy's elementwise functions, for operands that are on the device."""

from typing import Any

import numpy as np

from cuda_clinic.standin.arrays.operations import apply, change, refuse_host_values
from cuda_clinic.standin.boundary import exposed


@exposed("cupy.ufunc")
class ufunc:
    def __init__(self, function: np.ufunc) -> None:
        self._function = function
        self.__name__, self.name = function.__name__, f"cupy_{function.__name__}"
        self.nin, self.nout, self.nargs = function.nin, function.nout, function.nargs

    def __repr__(self) -> str:
        return f"<ufunc '{self.name}'>"

    def __call__(self, *operands: Any, **options: Any) -> Any:
        if len(operands) == self.nin + 1 and self.nout == 1:
            operands, options = operands[:-1], options | {"out": operands[-1]}
        if isinstance(options.get("out"), tuple) and self.nout == 1:
            options["out"] = options["out"][0]
        is_comparison = self._function in (np.equal, np.not_equal)
        refuse_host_values([operand for operand in operands if operand is not None or not is_comparison])
        return apply(self.__name__, self._function, *operands, **options)

    def at(self, a: Any, indices: Any, b: Any = None) -> None:
        change(f"{self.__name__}.at", self._function.at, a, indices, *([] if b is None else [b]))

    def reduce(self, array: Any, *arguments: Any, **options: Any) -> Any:
        return apply(f"{self.__name__}.reduce", self._function.reduce, array, *arguments, **options)

    def accumulate(self, array: Any, *arguments: Any, **options: Any) -> Any:
        return apply(f"{self.__name__}.accumulate", self._function.accumulate, array, *arguments, **options)

    def outer(self, a: Any, b: Any, **options: Any) -> Any:
        return apply(f"{self.__name__}.outer", self._function.outer, a, b, **options)
