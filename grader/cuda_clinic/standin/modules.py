"""The modules that a program imports: `cupy`, `cupyx` and `cupy_backends`, put together from the stand-in's parts."""

import functools
import importlib.abc
import importlib.machinery
import inspect
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from cuda_clinic.standin import errors, real_cupy
from cuda_clinic.standin.arrays import creation, extras, random, routines
from cuda_clinic.standin.boundary import guarded, missing
from cuda_clinic.standin.context import current
from cuda_clinic.standin.cuda import devices, memory, pools, runtime, streams
from cuda_clinic.standin.kernels import driver, nvrtc
from cuda_clinic.standin.kernels.elementwise import ElementwiseKernel
from cuda_clinic.standin.kernels.launch import Function
from cuda_clinic.standin.kernels.loader import Module
from cuda_clinic.standin.kernels.raw import RawKernel, RawModule
from cuda_clinic.standin.kernels.reduction import ReductionKernel

_ROOTS = ("cupy", "cupyx", "cupy_backends")
_BACKENDS = {"runtime": "api.runtime", "driver": "api.driver", "nvrtc": "libs.nvrtc", "nvtx": "libs.nvtx"}


def _pick(module: ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


def _functions(module: ModuleType) -> dict[str, Any]:
    """The public functions that a module defines."""
    members = inspect.getmembers(module, inspect.isfunction)
    return {name: each for name, each in members if each.__module__ == module.__name__ and not name.startswith("_")}


def _cuda_contents() -> dict[str, dict[str, Any]]:
    on_device = _pick(memory, "BaseMemory Memory ManagedMemory UnownedMemory MemoryPointer malloc_managed")
    on_device |= _pick(pools, "MemoryPool alloc get_allocator set_allocator")
    pinned = _pick(memory, "PinnedMemory PinnedMemoryPointer")
    pinned |= _pick(pools, "PinnedMemoryPool alloc_pinned_memory set_pinned_memory_allocator")
    queues = _pick(streams, "Stream ExternalStream Event get_current_stream get_elapsed_time")
    device = {"Device": devices.Device, "get_device_id": runtime.getDevice}
    function = {"Function": Function, "Module": Module}
    own = {"using_allocator": pools.using_allocator, "is_available": creation.is_available}
    return {
        "": on_device | pinned | queues | device | function | own,
        ".memory": on_device | {"OutOfMemoryError": errors.OutOfMemoryError, "PooledMemory": pools.PooledMemory},
        ".pinned_memory": pinned,
        ".stream": queues,
        ".device": device,
        ".function": function,
        ".runtime": _functions(runtime) | real_cupy.CONSTANTS | _pick(errors, "CUDARuntimeError") | {"is_hip": False},
        ".driver": _functions(driver) | driver.CONSTANTS | _pick(errors, "CUDADriverError"),
        ".nvrtc": nvrtc.NVRTC,
        ".compiler": _pick(nvrtc, "compile_using_nvrtc") | _pick(errors, "CompileException"),
        ".nvtx": dict.fromkeys(("Mark", "RangePush", "RangePop"), extras.ignore),
        ".profiler": dict.fromkeys(("start", "stop"), extras.ignore),
    }


def _contents() -> dict[str, dict[str, Any]]:
    """What each module holds. A package comes before its modules."""
    raw = {"RawKernel": RawKernel, "RawModule": RawModule, "__version__": real_cupy.VERSION}
    raw |= {"ElementwiseKernel": ElementwiseKernel, "ReductionKernel": ReductionKernel}
    pinned = "empty_pinned zeros_pinned empty_like_pinned zeros_like_pinned"
    return {
        "cupy": routines.top_level() | _functions(creation) | raw,
        **{f"cupy.cuda{name}": members for name, members in _cuda_contents().items()},
        "cupy.random": random.members(),
        "cupy.linalg": routines.linalg(),
        "cupy.fft": routines.fft(),
        "cupy.testing": routines.testing(),
        "cupy.lib": {},
        "cupy.lib.stride_tricks": routines.stride_tricks(),
        "cupy.exceptions": _pick(np.exceptions, "AxisError ComplexWarning"),
        "cupyx": _pick(extras, f"{pinned} scatter_add rsqrt"),
        "cupyx.profiler": {"benchmark": extras.benchmark, "time_range": extras.profiled, "profile": extras.profiled},
        **{f"cupy_backends{name}": {} for name in ("", ".cuda", ".cuda.api", ".cuda.libs")},
    }


def _module(path: str, members: Mapping[str, Any], guard: Any) -> ModuleType:
    backend = _BACKENDS.get(path.removeprefix("cupy.cuda."))
    module = ModuleType(f"cupy_backends.cuda.{backend}" if backend else path)
    vars(module).update({name: guard(each) if _is_ours(each) else each for name, each in members.items()})
    vars(module).update(
        __all__=[name for name in members if not name.startswith("_")],
        __getattr__=lambda name: missing(path, name, f"module '{module.__name__}'"),
        __path__=[],
        __spec__=importlib.machinery.ModuleSpec(path, None, is_package=True),
    )
    return module


def _is_ours(member: Any) -> bool:
    return inspect.isfunction(member) and member.__module__.startswith("cuda_clinic")


@functools.cache
def build() -> dict[str, ModuleType]:
    guard = functools.cache(guarded)  # a function that two modules share stays one function
    modules = {path: _module(path, members, guard) for path, members in _contents().items()}
    modules |= {module.__name__: module for module in modules.values()}
    for path, module in modules.items():
        parent, _, name = path.rpartition(".")
        if parent:
            setattr(modules[parent], name, module)
    return modules


class _Finder(importlib.abc.MetaPathFinder):
    """Answers for the modules of CuPy that the stand-in lacks, so that an installed CuPy never does."""

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> None:
        parent, _, name = fullname.rpartition(".")
        if fullname.partition(".")[0] not in _ROOTS:
            return None
        if name in real_cupy.names(parent) or parent.startswith("cupy_backends"):
            raise current().unsupported(f"the emulator does not have `{fullname}`")
        raise ModuleNotFoundError(f"No module named '{fullname}'", name=fullname)


def install() -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] in _ROOTS]:
        del sys.modules[name]
    sys.modules.update(build())
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
