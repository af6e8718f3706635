"""What happens between a program's launch and the emulator's, and the launches that CUDA refuses."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cuda_clinic.emulator.arguments import Argument
from cuda_clinic.emulator.streams import Stream
from cuda_clinic.runtime import registration
from cuda_clinic.runtime.core import Runtime
from cuda_clinic.runtime.kernels import MOST_THREADS, MULTIPROCESSORS, LoadedKernel
from cuda_clinic.runtime.queries import PROPERTIES
from cuda_clinic.runtime.status import CudaError
from cuda_clinic.trace import Dim3, Launch

_INVALID = "cudaErrorInvalidValue"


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
    status, objection = next(_objections(loaded, given), (_INVALID, ""))
    if objection:
        lines = [f"the launch of `{loaded.name}` is refused", objection, "The kernel does not run at all."]
        runtime.report("launch-config", lines)
    if objection or len(arguments) < len(loaded.kernel.parameter_sizes):
        runtime.recorder.launched(step, line, (), failed=True)
        raise CudaError(status)
    registration.forget_unmapped(runtime)
    addresses = [int.from_bytes(each.data[:8], "little") for each in arguments]
    runtime.timeline.release(lambda pinned: any(address in pinned for address in addresses))
    if runtime.on_muted_launch:
        runtime.on_muted_launch()
        return
    if runtime.device.fault:
        return
    runtime.has_used_heap |= "malloc" in loaded.kernel.mentions
    pointers = runtime.recorder.reach(arguments, [count > 0 for count in stars])
    known = len(runtime.findings)
    with runtime.timeline.working(given.stream), runtime.host_access.launching(loaded.kernel, runtime.registered):
        if runtime.watch:
            arguments = runtime.watch.before_launch(arguments)
        touches = runtime.device.launch(
            loaded.kernel, given.grid, given.block, arguments, given.shared_bytes, given.stream, line,
            given.cooperative, runtime.probes,
        )  # fmt: skip
        if runtime.watch:
            runtime.watch.after_launch(loaded.kernel, step, arguments)
    faults = {finding.kind for finding in runtime.findings[known:] if finding.is_fault}
    if "invalid-pointer" in faults:
        tables = (address for address, count in zip(addresses, stars, strict=True) if count > 1)
        pointers += runtime.recorder.wild_pointers(tables)
    runtime.recorder.launched(replace(step, ran=True, touches=touches), line, pointers, bool(faults))


def most_cooperative_blocks(loaded: LoadedKernel, given: Configuration) -> int:
    """The blocks of a cooperative launch must all run at once."""
    return loaded.active_blocks(math.prod(given.block), given.shared_bytes) * MULTIPROCESSORS


def _objections(loaded: LoadedKernel, given: Configuration) -> Iterator[tuple[str, str]]:
    """Each reason to refuse a launch, after its status."""
    yield from ((_INVALID, objection) for objection in _past_limits(loaded, given))
    threads = math.prod(given.block)
    if threads and not loaded.has_registers_for(threads):
        yield (
            "cudaErrorLaunchOutOfResources",
            f"Each thread of this kernel needs {loaded.registers} registers. A block has {PROPERTIES['regsPerBlock']:,}"
            f", which is enough for {loaded.threads_with_registers:,} such threads, and it asks for {threads:,}.",
        )
    if given.cooperative and math.prod(given.grid) > (most := most_cooperative_blocks(loaded, given)):
        yield (
            "cudaErrorCooperativeLaunchTooLarge",
            f"It is cooperative, so all {math.prod(given.grid):,} blocks must run at once, and only {most:,} fit.",
        )


def _past_limits(loaded: LoadedKernel, given: Configuration) -> Iterator[str]:
    threads = math.prod(given.block)
    if threads > loaded.most_threads:
        limit = "a block can have" if loaded.most_threads == MOST_THREADS else "its `__launch_bounds__` allow"
        yield f"It asks for {threads:,} threads in each block, and {limit} at most {loaded.most_threads:,}."
    for what, sizes, key in (("block", given.block, "maxThreadsDim"), ("grid", given.grid, "maxGridSize")):
        for axis, size, most in zip("xyz", sizes, PROPERTIES[key], strict=True):
            if not size:
                yield f"The {what}'s size in {axis} is 0, and it must be at least 1."
            if size > most:
                yield f"The {what}'s size in {axis} is {size:,}, and it can be at most {most:,}."
    if given.shared_bytes > loaded.most_dynamic_shared:
        most = loaded.most_dynamic_shared
        yield f"It asks for {given.shared_bytes:,} bytes of dynamic shared memory, and this kernel can have {most:,}."
