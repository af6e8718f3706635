"""`cupy.cuda.Function`: one loaded kernel, and what happens between a call of it and the emulator's launch."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cuda_clinic.emulator.kernel import Kernel
from cuda_clinic.emulator.naming import counted
from cuda_clinic.emulator.signature import Parameter
from cuda_clinic.emulator.streams import Stream
from cuda_clinic.standin import real_cupy
from cuda_clinic.standin.arguments import Passed, packed
from cuda_clinic.standin.array import ndarray
from cuda_clinic.standin.boundary import as_integer, as_size, expect, exposed, theirs
from cuda_clinic.standin.context import current
from cuda_clinic.standin.errors import INVALID_VALUE, CUDADriverError
from cuda_clinic.standin.streams import queue_of
from cuda_clinic.trace import Dim3, Launch

MOST_THREADS: int = real_cupy.PROPERTIES["maxThreadsPerBlock"]
USUAL_SHARED: int = real_cupy.PROPERTIES["sharedMemPerBlock"]
MOST_SHARED: int = real_cupy.PROPERTIES["sharedMemPerBlockOptin"]


def _dimensions(sizes: Any, parameter: str) -> Dim3:
    expect(sizes, tuple, parameter)
    if not sizes:
        raise IndexError("tuple index out of range")
    if any(isinstance(size, float) and not size.is_integer() for size in sizes):
        raise TypeError("'float' object cannot be interpreted as an integer")
    x, y, z = (max(as_integer(size), 1) for size in (*sizes, 1, 1)[:3])
    return x, y, z


@exposed("cupy.cuda.Function")
class Function:
    def __init__(self, name: str, kernel: Kernel, parameters: tuple[Parameter, ...] | None) -> None:
        self._name, self._kernel, self._parameters = name, kernel, parameters
        definition = kernel.function
        self._static_shared: int = kernel.static_shared
        self._most_dynamic_shared = USUAL_SHARED - self._static_shared
        self._most_threads = min(math.prod(definition.directives.get("maxntid", (MOST_THREADS,))), MOST_THREADS)
        self._local_bytes = sum(each.size for each in definition.variables.values() if each.space == "local")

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
        queue, line = queue_of(stream), context.program.line()
        launch = Launch(self._name, grid, block, self._static_shared + shared_mem, queue.id, ran=False)
        context.free_garbage()
        context.names.refresh(anyway=context.recorder.wants_launches)
        passed = self._pair(args)
        context.check(CUDADriverError)
        if not self._fits(launch, shared_mem) or len(passed) < len(self._kernel.parameter_sizes):
            context.recorder.launched(launch, line, (), failed=True)
            raise CUDADriverError(INVALID_VALUE)
        context.timeline.release(lambda pinned: any(each.address in pinned for each in passed))
        if context.on_muted_launch:
            context.on_muted_launch()
        elif context.device.fault is None:
            self._run(launch, passed, shared_mem, queue, enable_cooperative_groups)

    def _run(self, launch: Launch, passed: list[Passed], shared: int, queue: Stream, cooperative: bool) -> None:
        context = current()
        line = context.program.line()
        arguments = [each.argument() for each in passed]
        pointers = context.recorder.reach(arguments, [each.is_pointer for each in passed])
        known = len(context.device.findings)
        with context.timeline.working(queue):
            touches = context.device.launch(
                self._kernel, launch.grid, launch.block, arguments, shared, queue, line, cooperative
            )
        faults = {finding.kind for finding in context.device.findings[known:] if finding.is_fault}
        if "invalid-pointer" in faults:
            tables = (each.address for each in passed if each.parameter and each.parameter.type.stars > 1)
            pointers += context.recorder.wild_pointers(tables)
        context.recorder.launched(replace(launch, ran=True, touches=touches), line, pointers, bool(faults))

    def _pair(self, args: Any) -> list[Passed]:
        """Pair values with parameters, and report those that do not match."""
        sizes = self._kernel.parameter_sizes
        if isinstance(args, ndarray) or not hasattr(args, "__iter__"):
            lines = [f"the arguments of `{self._name}` are one value, not a tuple"]
            lines.append("CuPy goes through that value, and passes each thing in it as an argument of its own.")
            current().report("argument-mismatch", [*lines, "Brackets alone do not make a tuple."])
        with theirs():
            values = list(args[: len(sizes)] if isinstance(args, ndarray) and args.ndim else args)
        elements = [self._packed(value, position) for position, value in enumerate(values)]
        parameters = self._parameters or [None] * len(sizes)
        texts = current().program.launch_arguments(len(values))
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
            name = current().names.of(value)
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

    def _fits(self, launch: Launch, shared: int) -> bool:
        objection = next(self._objections(launch, shared), "")
        if objection:
            lines = [f"the launch of `{self._name}` is refused", objection, "The kernel does not run at all."]
            current().report("launch-config", lines)
        return not objection

    def _objections(self, launch: Launch, shared: int) -> Iterator[str]:
        threads = math.prod(launch.block)
        if threads > self._most_threads:
            limit = "a block can have" if self._most_threads == MOST_THREADS else "its `__launch_bounds__` allow"
            yield f"It asks for {threads:,} threads in each block, and {limit} at most {self._most_threads:,}."
        for what, sizes, key in (("block", launch.block, "maxThreadsDim"), ("grid", launch.grid, "maxGridSize")):
            for axis, size, most in zip("xyz", sizes, real_cupy.PROPERTIES[key], strict=True):
                if size > most:
                    yield f"The {what}'s size in {axis} is {size:,}, and it can be at most {most:,}."
        if shared > self._most_dynamic_shared:
            most = self._most_dynamic_shared
            yield f"It asks for {shared:,} bytes of dynamic shared memory, and this kernel can have {most:,}."
