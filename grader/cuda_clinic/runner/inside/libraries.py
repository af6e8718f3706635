"""Errors that come from a library which is missing here, or which the emulator cannot stand in for.

Either way the program may be right, so the finding is `unsupported`.
"""

import difflib
import sys
import traceback
from collections.abc import Iterable

from cuda_clinic.findings import Finding

# Modules that reach a GPU without CuPy.
_GPU_MODULES = {
    "numba.cuda": "Numba",
    "pycuda": "PyCUDA",
    "cuda.core": "`cuda.core`",
    "cuda.bindings.driver": "`cuda.bindings`",
    "cuda.bindings.runtime": "`cuda.bindings`",
    "triton": "Triton",
    "torch.cuda": "PyTorch",
}
_ALWAYS_LOADED = "torch.cuda"  # by `import torch`, also in a program that keeps to the CPU
_WHAT_RUNS = "The emulator runs kernels that are written with CuPy or in CUDA C++."


def library_finding(error: BaseException, line: int | None, imported: Iterable[str], emulated: bool) -> Finding | None:
    """The finding for an error that is a library's and not the program's. `imported` names the program's imports."""
    if missing := _missing_library(error):
        lines = [f"`{missing}` is not installed here", f"The program imports it, and {sys.executable} cannot find it."]
        related = (name for module, name in _GPU_MODULES.items() if f"{module}.".startswith(f"{missing}."))
        if name := next(related, None):
            lines.append(f"Installed, {name} would still need a GPU to run its kernels. {_WHAT_RUNS}")
        return Finding("unsupported", "error", line, "\n".join(lines))
    running = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)}
    used = running | (set(imported) - {_ALWAYS_LOADED})
    name = next((name for module, name in _GPU_MODULES.items() if module in used), None)
    if not name or not emulated or isinstance(error, NameError | SyntaxError):
        return None
    return Finding("unsupported", "error", line, f"the emulator cannot run GPU code through {name}\n{_WHAT_RUNS}")


def _missing_library(error: BaseException) -> str | None:
    """A misspelt name, and a module that an installed library does not have, are the program's own faults."""
    if not isinstance(error, ImportError) or not error.name:
        return None
    if not isinstance(error, ModuleNotFoundError):
        return "cuda.core" if error.name == "cuda" and "'core'" in str(error) else None
    if "." in error.name:
        return error.name if error.name in _GPU_MODULES else None
    everyday = ["numpy", "cupy", "cupyx", "ctypes", "math", "time", "matplotlib"]
    is_misspelt = error.name not in everyday and difflib.get_close_matches(error.name, everyday, cutoff=0.75)
    return None if is_misspelt or error.name in ("np", "cp") else error.name
