"""Which GPUs this machine has, and which back end a choice means here."""

import functools
import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from cuda_clinic.errors import ClinicError, MachineError
from cuda_clinic.findings import Backend
from cuda_clinic.runner.probe import newest_cuda

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_CUDA_13_ONLY = ("cupy-cuda13x", "nvidia-cuda-nvrtc", "nvidia-cuda-runtime", "nvidia-cuda-cccl", "nvidia-cuda-crt")
_OR_EMULATOR = "To go on without the GPU, use --on emulator or set CLINIC_BACKEND=emulator."


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    architecture: int  # 90 for compute capability 9.0


@dataclass(frozen=True)
class Hardware:
    """`problem` is set when a GPU is present and cannot be used."""

    gpus: tuple[Gpu, ...] = ()
    driver: int = 0  # the newest CUDA that the driver runs, as 13000 for 13.0
    problem: str | None = None

    @property
    def cuda(self) -> int:
        """The newest major version of CUDA that the driver and every GPU run."""
        return newest_cuda(self.driver, [gpu.architecture for gpu in self.gpus])

    @property
    def driver_text(self) -> str:
        return f"{self.driver // 1000}.{self.driver % 1000 // 10}"


@functools.cache
def inspect_hardware() -> Hardware:
    """Ask the driver from another process, so that CUDA never starts in this one."""
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("probe.py"))]
    try:
        answer = json.loads(subprocess.run(command, capture_output=True, timeout=120, check=True).stdout)
    except (subprocess.SubprocessError, ValueError):
        return Hardware(problem="The NVIDIA driver hung or crashed when asked for its GPUs. Check `nvidia-smi`.")
    found = Hardware(tuple(Gpu(*gpu) for gpu in answer["gpus"]), answer["driver"])
    if found.gpus:
        return Hardware(found.gpus, found.driver, _cupy_problem(found))
    if answer["status"] in (0, _NO_DEVICE) or not any(Path("/dev").glob("nvidia[0-9]*")):
        return found
    cause = "libcuda.so.1 cannot be loaded" if answer["status"] is None else f"CUDA error {answer['status']}"
    remedy = "Check `nvidia-smi`; after a driver update, a reboot usually mends this."
    return Hardware(driver=found.driver, problem=f"There is a GPU, but its driver does not start: {cause}. {remedy}")


def _installed(*names: str) -> dict[str, str]:
    """Those of the distributions that are installed, with their versions."""
    versions = {}
    for name in names:
        try:
            versions[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            continue
    return versions


def cupy_builds() -> dict[str, str]:
    return _installed("cupy-cuda13x", "cupy-cuda12x", "cupy")


def _cupy_problem(found: Hardware) -> str | None:
    if found.driver < 12000:
        return (
            f"The NVIDIA driver runs CUDA {found.driver_text} at most, which is too old for CuPy 14. "
            "Update the driver to version 525 or newer."
        )
    install = f"`pip install 'cupy-cuda{found.cuda}x[ctk]>=14' 'cuda-toolkit[cccl]=={found.cuda}.*'`"
    builds = cupy_builds()
    if found.cuda == 12 and (too_new := _installed(*_CUDA_13_ONLY)):
        limit = f"The NVIDIA driver runs CUDA {found.driver_text} at most"
        if found.driver >= 13000:
            limit = f"The {min(found.gpus, key=lambda gpu: gpu.architecture).name} needs CUDA 12"
        return (
            f"{limit}, and packages for CUDA 13 are installed, which CuPy would use. "
            f"Run `pip uninstall {' '.join(too_new)}` and then {install}."
        )
    if importlib.util.find_spec("cupy") is None:
        return f"There is a GPU ({found.gpus[0].name}), but CuPy is not installed. Install it with {install}."
    if any(int(version.split(".")[0]) < 14 for version in builds.values()):
        return f"The lessons need CuPy 14, and an older one is installed. Upgrade it with {install}."
    return None


def gpus() -> tuple[Gpu, ...]:
    """The GPUs that can be used."""
    found = inspect_hardware()
    return () if found.problem else found.gpus


def backend_choice(given: str | None) -> str:
    """What was asked for: `given`, or else CLINIC_BACKEND, or else "auto"."""
    return (given or os.environ.get("CLINIC_BACKEND") or "auto").strip().lower()


def choose_backend(choice: str | None = None) -> Backend:
    """The back end for `choice`, or for CLINIC_BACKEND when it is None. An unusable GPU is never silently replaced."""
    origin = "The back end" if choice else "CLINIC_BACKEND"
    choice = backend_choice(choice)
    if choice == "emulator":
        return "emulator"
    if choice == "legacy":
        return "legacy"
    if choice not in ("auto", "gpu"):
        raise ClinicError(f"{origin} is {choice!r}. Choose auto, gpu, emulator or legacy.")
    found = inspect_hardware()
    if found.problem:
        raise MachineError(f"{found.problem} {_OR_EMULATOR}")
    if choice == "gpu" and not found.gpus:
        raise MachineError(f"This machine has no NVIDIA GPU. {_OR_EMULATOR}")
    return "gpu" if found.gpus else "emulator"


def visible_device(index: int) -> str:
    """The value of CUDA_VISIBLE_DEVICES that leaves a process with this one of our GPUs."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[index] if visible else str(index)
