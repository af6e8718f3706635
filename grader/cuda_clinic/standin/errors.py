"""CuPy's exceptions, with the statuses and texts that CUDA gives them."""

import contextlib
from collections.abc import Iterator

from cuda_clinic.runtime.status import CudaError, describe


class CUDARuntimeError(RuntimeError):
    def __init__(self, status: int) -> None:
        self.status = status
        name, _, text = describe(status)
        super().__init__(f"{name}: {text}")


class CUDADriverError(RuntimeError):
    def __init__(self, status: int) -> None:
        self.status = status
        _, name, text = describe(status)
        super().__init__(f"{name}: {text}")


@contextlib.contextmanager
def through_driver() -> Iterator[None]:
    """A block that CuPy does with the driver's API, so that a failure is the driver's exception."""
    try:
        yield
    except CudaError as error:
        raise CUDADriverError(error.status) from None


class NVRTCError(RuntimeError):
    def __init__(self, name: str) -> None:
        self.status = 5 if name == "NVRTC_ERROR_INVALID_OPTION" else 6
        super().__init__(f"{name} ({self.status})")


class CompileException(Exception):
    def get_message(self) -> str:
        return str(self)


class OutOfMemoryError(MemoryError):
    def __init__(self, size: int, total: int, limit: int = 0) -> None:
        capped = f", limit set to: {limit:,} bytes" if limit else ""
        super().__init__(f"Out of memory allocating {size:,} bytes (allocated so far: {total:,} bytes{capped}).")
