"""The everyday parts of `cupyx`, and profiler hooks, which have nothing to tell on an emulator."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cuda_clinic.standin.arrays.operations import apply, change
from cuda_clinic.standin.boundary import as_shape, program_errors
from cuda_clinic.standin.cuda.memory import pinned_array
from cuda_clinic.standin.cuda.streams import Event, get_elapsed_time


def empty_pinned(shape: Any, dtype: Any = float, order: str = "C") -> np.ndarray:
    with program_errors():
        dtype = np.dtype(dtype)
    return pinned_array(as_shape(shape), dtype, order)


def zeros_pinned(shape: Any, dtype: Any = float, order: str = "C") -> np.ndarray:
    array = empty_pinned(shape, dtype, order)
    array[...] = 0
    return array


def empty_like_pinned(a: Any, dtype: Any = None, order: str = "K", subok: None = None, shape: Any = None) -> np.ndarray:
    is_fortran = order == "F" or (order != "C" and a.flags.f_contiguous and not a.flags.c_contiguous)
    return empty_pinned(a.shape if shape is None else shape, a.dtype if dtype is None else dtype, "CF"[is_fortran])


def zeros_like_pinned(a: Any, *arguments: Any, **options: Any) -> np.ndarray:
    array = empty_like_pinned(a, *arguments, **options)
    array[...] = 0
    return array


def scatter_add(a: Any, slices: Any, value: Any) -> None:
    change("scatter_add", np.add.at, a, slices, value)


def rsqrt(x: Any) -> Any:
    return apply("rsqrt", lambda values: 1 / np.sqrt(values), x)


@dataclass(frozen=True)
class Timings:
    name: str
    cpu_times: np.ndarray
    gpu_times: np.ndarray

    def __str__(self) -> str:
        host, device = self.cpu_times.mean() * 1e6, self.gpu_times.mean() * 1e6
        return f"{self.name:<20}: CPU: {host:9.3f} us   emulator: {device:9.3f} us"


def benchmark(
    func: Callable[..., Any],
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
    n_repeat: int = 10000,
    *,
    name: str | None = None,
    n_warmup: int = 10,
    max_duration: float = float("inf"),
    devices: Any = None,
) -> Timings:
    """CuPy's default of 10,000 repeats would take the emulator minutes, so this one stops after two seconds."""
    deadline = time.monotonic() + min(max_duration, 2)
    rows: list[tuple[float, float]] = []
    while not rows or (len(rows) < n_warmup + n_repeat and time.monotonic() < deadline):
        start, end, started = Event(), Event(), time.perf_counter()
        start.record()
        func(*args, **(kwargs or {}))
        end.record()
        on_host = time.perf_counter() - started
        end.synchronize()
        rows.append((on_host, get_elapsed_time(start, end) / 1000))
    host, device = np.array(rows[-n_repeat:]).T
    return Timings(name or func.__name__, host, device[np.newaxis])


@contextlib.contextmanager
def profiled(*_: Any, **__: Any) -> Iterator[None]:
    yield


def ignore(*_: Any, **__: Any) -> None:
    return None
