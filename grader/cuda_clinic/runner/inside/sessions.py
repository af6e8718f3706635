"""What `import cupy` means inside a worker: real CuPy, or the stand-in."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, Protocol

from cuda_clinic.errors import MachineError
from cuda_clinic.findings import Finding
from cuda_clinic.magic import Blocks
from cuda_clinic.runner.job import Job
from cuda_clinic.trace import Effect, Probes, Replacement, Trace

_POISON = 0xCB


class Session(Protocol):
    """One job's view of a back end. `cuda_clinic.standin.Session` documents the methods."""

    on_muted_launch: Callable[[], None] | None

    def configure(
        self, blocks: Blocks, seconds: float, memory: int | None, on_progress: Callable[[str, Sequence[Finding]], None]
    ) -> None: ...
    def attach(self, probes: Probes, finish: Callable[[], NoReturn]) -> None: ...
    def collect(self) -> tuple[tuple[Finding, ...], Trace]: ...
    def host_fault(self, address: int) -> Finding | None: ...
    def interrupted(self) -> Finding | None: ...
    def graded(self, value: Any) -> None: ...
    def device_contents(self) -> Iterable[bytes]: ...
    def recycle_addresses(self) -> None: ...

    def start_watching(self, replacements: Sequence[Replacement]) -> None: ...
    def stop_watching(self) -> tuple[Effect, ...] | None: ...


class GpuSession:
    """Real hardware gives values and errors, and no findings."""

    on_muted_launch: Callable[[], None] | None = None

    def configure(
        self, blocks: Blocks, seconds: float, memory: int | None, on_progress: Callable[[str, Sequence[Finding]], None]
    ) -> None:
        return None

    def attach(self, probes: Probes, finish: Callable[[], NoReturn]) -> None:
        return None

    def collect(self) -> tuple[tuple[Finding, ...], Trace]:
        return (), Trace()

    def host_fault(self, address: int) -> None:
        return None

    def interrupted(self) -> None:
        return None

    def graded(self, value: Any) -> None:
        return None

    def device_contents(self) -> Iterable[bytes]:
        return ()

    def recycle_addresses(self) -> None:
        """A GPU always does."""

    def start_watching(self, replacements: Sequence[Replacement]) -> None:
        return None

    def stop_watching(self) -> None:
        return None


def preload(backend: str) -> None:
    """The slow imports, before forking. Nothing here may start CUDA, which does not survive a fork."""
    if backend != "gpu":
        from cuda_clinic import standin

        standin.warm()
        return
    try:
        import cupy  # noqa: F401
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise MachineError(f"CuPy cannot be imported: {cause} Run `clinic doctor`.") from error


def prepare(backend: str) -> None:
    """Prove that the GPU works before any student code runs, so that a broken one is never blamed on that code."""
    if backend != "gpu":
        return
    import cupy

    flag = cupy.zeros(1, cupy.int32)
    cupy.RawKernel('extern "C" __global__ void ready(int* flag) { *flag = 1; }', "ready")((1,), (1,), (flag,))
    if flag.get()[0] != 1:
        raise MachineError("a trial kernel gave the wrong result")
    del flag
    cupy.get_default_memory_pool().free_all_blocks()
    libc = ctypes.CDLL(None)
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, 2, 0)  # unbuffered: a kernel's printf stays in order


@functools.cache
def _poison_allocations() -> None:
    """Fill new device memory with a pattern, so that an earlier call's result cannot pass for this one's."""
    import cupy

    runtime, pool = cupy.cuda.runtime, cupy.get_default_memory_pool()
    real_malloc = runtime.malloc

    def poison(address: int, size: int) -> int:
        if size:
            runtime.deviceSynchronize()  # no stream may still be using the block, nor start before it is filled
            runtime.memset(address, _POISON, size)
            runtime.deviceSynchronize()
        return address

    def allocate(size: int) -> Any:
        memory = pool.malloc(size)
        poison(memory.ptr, size)
        return memory

    cupy.cuda.set_allocator(allocate)
    runtime.malloc = lambda size: poison(real_malloc(size), size)


def open_session(backend: str, job: Job) -> Session:
    if backend == "gpu":
        if job.function:
            _poison_allocations()
        return GpuSession()
    from cuda_clinic import standin

    legacy = backend == "legacy"
    session = standin.Session(job.program, job.filename, legacy=legacy, architecture=job.architecture, debug=job.debug)
    session.runtime.is_judging = bool(job.function)
    session.install()
    return session


def wait_for_device(backend: str, strict: bool) -> None:
    """Let the GPU finish, which also brings out its kernels' printf. With `strict`, a pending fault is raised."""
    if backend == "gpu":
        import cupy

        with contextlib.suppress(*(() if strict else (Exception,))):
            cupy.cuda.runtime.deviceSynchronize()
