"""A loaded kernel's limits, and what happens between a program's launch and the emulator's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cuda_clinic.emulator.arguments import Argument
from cuda_clinic.emulator.kernel import Kernel
from cuda_clinic.emulator.streams import Stream
from cuda_clinic.runtime.core import Runtime
from cuda_clinic.runtime.queries import PROPERTIES
from cuda_clinic.runtime.status import CudaError
from cuda_clinic.trace import Dim3, Launch

MOST_THREADS: int = PROPERTIES["maxThreadsPerBlock"]
USUAL_SHARED: int = PROPERTIES["sharedMemPerBlock"]
MOST_SHARED: int = PROPERTIES["sharedMemPerBlockOptin"]


class LoadedKernel:
    """A kernel under the program's name for it, with the attributes that limit its launches."""

    def __init__(self, name: str, kernel: Kernel) -> None:
        self.name, self.kernel = name, kernel
        definition = kernel.function
        self.static_shared: int = kernel.static_shared
        self.most_dynamic_shared = USUAL_SHARED - self.static_shared
        self.most_threads = min(math.prod(definition.directives.get("maxntid", (MOST_THREADS,))), MOST_THREADS)
        self.local_bytes = sum(each.size for each in definition.variables.values() if each.space == "local")

    def allow_dynamic_shared(self, nbytes: int) -> None:
        if nbytes + self.static_shared > MOST_SHARED:
            raise CudaError
        self.most_dynamic_shared = nbytes


@dataclass(frozen=True)
class Configuration:
    """What stands between `<<<` and `>>>`."""

    grid: Dim3
    block: Dim3
    shared_bytes: int  # dynamic
    stream: Stream
    cooperative: bool = False


def prepare(runtime: Runtime) -> None:
    """Bring the allocations' names up to date. Call it before the arguments are examined."""
    runtime.host.refresh(anyway=runtime.recorder.wants_launches)


def launch(
    runtime: Runtime, loaded: LoadedKernel, given: Configuration, arguments: Sequence[Argument], stars: Sequence[int]
) -> None:
    """`stars` has each parameter's levels of indirection: 0 for a value, 2 for a table of pointers."""
    line = runtime.host.line()
    shared = loaded.static_shared + given.shared_bytes
    step = Launch(loaded.name, given.grid, given.block, shared, given.stream.id, ran=False)
    runtime.check()
    if objection := next(_objections(loaded, given), ""):
        lines = [f"the launch of `{loaded.name}` is refused", objection, "The kernel does not run at all."]
        runtime.report("launch-config", lines)
    if objection or len(arguments) < len(loaded.kernel.parameter_sizes):
        runtime.recorder.launched(step, line, (), failed=True)
        raise CudaError
    addresses = [int.from_bytes(each.data[:8], "little") for each in arguments]
    runtime.timeline.release(lambda pinned: any(address in pinned for address in addresses))
    if runtime.on_muted_launch:
        runtime.on_muted_launch()
        return
    if runtime.device.fault:
        return
    pointers = runtime.recorder.reach(arguments, [count > 0 for count in stars])
    known = len(runtime.findings)
    with runtime.timeline.working(given.stream):
        if runtime.watch:
            arguments = runtime.watch.before_launch(arguments)
        touches = runtime.device.launch(
            loaded.kernel, given.grid, given.block, arguments, given.shared_bytes, given.stream, line, given.cooperative
        )
        if runtime.watch:
            runtime.watch.after_launch(loaded.kernel, step, arguments)
    faults = {finding.kind for finding in runtime.findings[known:] if finding.is_fault}
    if "invalid-pointer" in faults:
        tables = (address for address, count in zip(addresses, stars, strict=True) if count > 1)
        pointers += runtime.recorder.wild_pointers(tables)
    runtime.recorder.launched(replace(step, ran=True, touches=touches), line, pointers, bool(faults))


def _objections(loaded: LoadedKernel, given: Configuration) -> Iterator[str]:
    threads = math.prod(given.block)
    if threads > loaded.most_threads:
        limit = "a block can have" if loaded.most_threads == MOST_THREADS else "its `__launch_bounds__` allow"
        yield f"It asks for {threads:,} threads in each block, and {limit} at most {loaded.most_threads:,}."
    for what, sizes, key in (("block", given.block, "maxThreadsDim"), ("grid", given.grid, "maxGridSize")):
        for axis, size, most in zip("xyz", sizes, PROPERTIES[key], strict=True):
            if size > most:
                yield f"The {what}'s size in {axis} is {size:,}, and it can be at most {most:,}."
    if given.shared_bytes > loaded.most_dynamic_shared:
        most = loaded.most_dynamic_shared
        yield f"It asks for {given.shared_bytes:,} bytes of dynamic shared memory, and this kernel can have {most:,}."
