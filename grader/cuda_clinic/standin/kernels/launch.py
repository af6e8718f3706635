"""`cupy.cuda.Function`: one loaded kernel, and the pairing of a call's values with its parameters."""

import math
import operator
import warnings
from dataclasses import replace
from typing import Any

from cuda_clinic.emulator.kernel import Kernel
from cuda_clinic.emulator.naming import counted
from cuda_clinic.emulator.signature import Parameter
from cuda_clinic.runtime import launches
from cuda_clinic.runtime.kernels import LoadedKernel
from cuda_clinic.standin.arrays.array import ndarray
from cuda_clinic.standin.boundary import as_integer, as_size, expect, exposed, program_errors
from cuda_clinic.standin.context import current
from cuda_clinic.standin.cuda.streams import queue_of
from cuda_clinic.standin.errors import through_driver
from cuda_clinic.standin.kernels.arguments import Passed, packed
from cuda_clinic.trace import Dim3

_FIRST_HANDLE = 0x100000


def _dimensions(sizes: Any, parameter: str) -> Dim3:
    expect(sizes, tuple, parameter)
    if not sizes:
        raise IndexError("tuple index out of range")
    with program_errors():  # CuPy takes x as an index, and y and z as anything that `int` accepts
        x, y, z = (max(1, size) for size in (*sizes, 1, 1)[:3])
        return operator.index(x), as_integer(y), as_integer(z)


class Functions(dict[int, "Function"]):
    """The kernels that have been loaded, by their `ptr`."""


@exposed("cupy.cuda.Function")
class Function:
    def __init__(self, name: str, kernel: Kernel, parameters: tuple[Parameter, ...] | None) -> None:
        self._name, self._kernel, self._parameters = name, kernel, parameters
        self._loaded = LoadedKernel(name, kernel)
        functions = current().own(Functions)
        self.ptr = _FIRST_HANDLE + 16 * len(functions)
        functions[self.ptr] = self

    def __call__(
        self,
        grid: Any,
        block: Any,
        args: Any,
        shared_mem: int = 0,
        stream: Any = None,
        enable_cooperative_groups: bool = False,
    ) -> None:
        context = current()
        grid, block, shared_mem = _dimensions(grid, "grid"), _dimensions(block, "block"), as_size(shared_mem)
        given = launches.Configuration(grid, block, shared_mem, queue_of(stream), enable_cooperative_groups)
        context.free_garbage()
        launches.prepare(context)
        passed = self._pair(args)
        arguments, stars = [each.argument() for each in passed], [each.stars for each in passed]
        with through_driver():
            if given.cooperative:
                given = self._within_device(given)
            launches.launch(context, self._loaded, given, arguments, stars)

    def _within_device(self, given: launches.Configuration) -> launches.Configuration:
        """CuPy cuts a cooperative grid of one dimension down to the blocks that can run at once."""
        most = launches.most_cooperative_blocks(self._loaded, given)
        if math.prod(given.grid) <= most:
            return given
        if given.grid[1:] != (1, 1):
            raise ValueError("The specified grid size ({} * {} * {}) exceeds the limit ({}).".format(*given.grid, most))
        message = f"The grid size will be reduced from {given.grid[0]} to {most}, "
        message += "as the specified grid size exceeds the limit."
        warnings.warn_explicit(message, UserWarning, current().script.filename, current().host.line() or 0)
        return replace(given, grid=(most, 1, 1)) if most else given

    def _pair(self, args: Any) -> list[Passed]:
        """Pair values with parameters, and report those that do not match."""
        sizes = self._kernel.parameter_sizes
        if isinstance(args, ndarray) or not hasattr(args, "__iter__"):
            lines = [f"the arguments of `{self._name}` are one value, not a tuple"]
            lines.append("CuPy goes through that value, and passes each thing in it as an argument of its own.")
            current().report("argument-mismatch", [*lines, "Brackets alone do not make a tuple."])
        with program_errors():
            len(args)  # as CuPy does, which refuses a generator
            values = list(args[: len(sizes)] if isinstance(args, ndarray) and args.ndim else args)
        elements = [self._packed(value, position) for position, value in enumerate(values)]
        parameters = self._parameters or [None] * len(sizes)
        texts = current().script.launch_arguments(len(values))
        rows = zip(values, elements, sizes, parameters, texts, strict=False)
        passed = [Passed(self._name, position, *row) for position, row in enumerate(rows)]
        if isinstance(args, ndarray):
            return passed
        if len(values) != len(sizes):
            self._report_count(len(values))
        else:
            for each in passed:
                each.check()
        return passed

    def _packed(self, value: Any, position: int) -> Any:
        try:
            return packed(value)
        except TypeError:
            name = current().host.of(value)
            what = "a NumPy array, on the host" if hasattr(value, "ctypes") else f"of type `{type(value).__name__}`"
            lines = [f"`{self._name}` was given a value that cannot be passed to a kernel"]
            lines.append(f"Argument {position + 1}{f', `{name}`,' if name else ''} is {what}.")
            current().report(
                "argument-mismatch", [*lines, "A kernel takes device arrays, addresses and single values."]
            )
            raise

    def _report_count(self, given: int) -> None:
        wanted = len(self._kernel.parameter_sizes)
        lines = [f"`{self._name}` takes {counted(wanted, 'argument')}, and was given {given}"]
        if self._parameters:
            declared = ", ".join(f"{each.type} {each.name}".strip() for each in self._parameters)
            lines.append(f"It is declared as `{self._name}({declared})`.")
        lines.append("The launch is refused." if given < wanted else "Arguments past the last parameter are ignored.")
        current().report("argument-mismatch", lines)
