"""Program text in, Run out: disposable worker processes, their limits and their sandbox."""

from cuda_clinic.runner.hardware import Gpu, choose_backend, gpus
from cuda_clinic.runner.job import Argument, Cpp, Invocation, Job, Limits
from cuda_clinic.runner.runner import Runner, Stopped
from cuda_clinic.runner.sandbox import Sandbox

__all__ = [
    "Argument",
    "Cpp",
    "Gpu",
    "Invocation",
    "Job",
    "Limits",
    "Runner",
    "Sandbox",
    "Stopped",
    "choose_backend",
    "gpus",
]
