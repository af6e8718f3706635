"""Record what real CuPy does, on a machine with a GPU: `python -m tests.standin.record [FOLDER]`.

It writes `recorded.json` (the outcome of every API case), `cupy_names.json` (CuPy's public names and constants)
and `device.json` (what the GPU says of itself), to FOLDER if one is given and otherwise over the committed files.
"""

import importlib
import json
import multiprocessing
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from tests.standin.cases import FOLDER, groups, outcome, read_cases

NAMES = FOLDER.parents[1] / "grader/cuda_clinic/standin/cupy_names.json"
DEVICE = NAMES.parents[1] / "runtime/device.json"
WORKERS = min(len(os.sched_getaffinity(0)), 16)
MODULES = """cupy cupy.cuda cupy.cuda.runtime cupy.cuda.driver cupy.cuda.nvrtc cupy.cuda.compiler cupy.cuda.memory
cupy.cuda.pinned_memory cupy.cuda.stream cupy.cuda.device cupy.cuda.function cupy.cuda.nvtx cupy.cuda.profiler
cupy.random cupy.linalg cupy.fft cupy.testing cupy.lib cupy.lib.stride_tricks cupy.exceptions cupy.typing cupyx
cupyx.profiler""".split()  # noqa: SIM905
CLASSES = """ndarray RawKernel RawModule ElementwiseKernel ReductionKernel ufunc
cuda.Device cuda.Stream cuda.Event cuda.MemoryPointer cuda.MemoryPool
cuda.Memory cuda.PinnedMemoryPointer cuda.PinnedMemoryPool cuda.Function cuda.Module random.RandomState
random.Generator""".split()  # noqa: SIM905


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def resolve(path):
    import cupy

    try:
        return importlib.import_module(path)
    except ImportError:
        return eval(path, {"cupy": cupy})


def names():
    import pkgutil

    import cupy

    found = {}
    for path in MODULES + [f"cupy.{name}" for name in CLASSES]:
        thing = resolve(path)
        inside = [module.name for module in pkgutil.iter_modules(getattr(thing, "__path__", []))]
        found[path] = " ".join(sorted({*public(thing), *inside}))
    runtime = cupy.cuda.runtime
    return {
        "version": 1,
        "cupy": cupy.__version__,
        "names": found,
        "constants": {name: value for name in public(runtime) if type(value := getattr(runtime, name)) is int},
    }


def device():
    import cupy

    runtime, prefix = cupy.cuda.runtime, "cudaDevAttr"
    numbers = {name.removeprefix(prefix): getattr(runtime, name) for name in public(runtime) if name.startswith(prefix)}
    return {
        "version": 1,
        "attributes": cupy.cuda.Device().attributes,
        "attribute_numbers": numbers,
        "properties": {k: v for k, v in runtime.getDeviceProperties(0).items() if not isinstance(v, bytes)},
    }


def device_name():
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def spread(items):
    return [items[start::WORKERS] for start in range(WORKERS)]


def in_parallel(run, batches):
    """Merge the dictionaries that `run` gives for each batch."""
    multiprocessing.set_forkserver_preload(["cupy"])
    with ThreadPoolExecutor(WORKERS + 3) as pool:
        return {key: value for found in pool.map(run, batches) for key, value in found.items()}


def outcomes(cases):
    warnings.simplefilter("ignore")
    return {case: outcome(case) for case in cases}


def run_batch(cases):
    try:
        return in_new_process(outcomes, cases)
    except BrokenProcessPool:
        if len(cases) == 1:
            return {cases[0]: {"raises": "crash", "message": ""}}
        return run_batch(cases[::2]) | run_batch(cases[1::2])


def record():
    """The outcome of every case on this machine's GPU."""
    harmless = [case for group in groups() if group != "faults" for case in read_cases(group)]
    found = in_parallel(run_batch, spread(harmless) + [[case] for case in read_cases("faults")])
    return {case: found[case] for group in groups() for case in read_cases(group)}


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else None
    cases, known = record(), in_new_process(names)
    recorded = {"version": 1, "gpu": in_new_process(device_name), "cupy": known["cupy"], "cases": cases}
    ((folder or FOLDER) / "recorded.json").write_text(json.dumps(recorded, indent=1) + "\n")
    ((folder or NAMES.parent) / NAMES.name).write_text(json.dumps(known, indent=1) + "\n")
    ((folder or DEVICE.parent) / DEVICE.name).write_text(json.dumps(in_new_process(device), indent=1) + "\n")
