"""The runner's handle on a fork server."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import psutil

from cuda_clinic import codec
from cuda_clinic.findings import Backend
from cuda_clinic.runner.hardware import visible_device
from cuda_clinic.runner.job import Limits
from cuda_clinic.runner.paths import search_path
from cuda_clinic.runner.sandbox import Sandbox


def _environment(backend: Backend, limits: Limits, sandbox: Sandbox | None, gpu: int, temporary: str) -> dict[str, str]:
    variables = sandbox.environment() if sandbox else {**os.environ, "TMPDIR": temporary}
    variables |= {
        "PYTHONPATH": search_path(variables),
        "PYTHONHASHSEED": "0",  # so that a regrade repeats the run
        "PYTHONUTF8": "1",
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        "MPLBACKEND": "module://cuda_clinic.runner.inside.matplotlib_backend",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "CUDA_CACHE_DISABLE": "1",  # or NVRTC starts the driver to reach its cache
        "CUDA_VISIBLE_DEVICES": visible_device(gpu) if backend == "gpu" else "",
    }
    if limits.gpu_queues:
        variables["CUDA_DEVICE_MAX_CONNECTIONS"] = str(limits.gpu_queues)
    return variables


class ForkServer:
    """A process that has imported one back end, and forks workers from that state."""

    def __init__(self, backend: Backend, limits: Limits, sandbox: Sandbox | None, gpu: int) -> None:
        self.limits = limits
        self._folder = tempfile.TemporaryDirectory(prefix="clinic-", ignore_cleanup_errors=True)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `close`)
        self._control, child_end = socket.socketpair()
        command = [sys.executable, "-P", "-u", "-m", "cuda_clinic.runner.inside", backend, codec.dumps(limits)]
        # Bubblewrap ends with the thread that started it, so that has to be one which lives as long as we do.
        self._parent = ThreadPoolExecutor(1)
        with child_end:
            self._process = self._parent.submit(
                subprocess.Popen,
                sandbox.wrap(command, gpu=backend == "gpu") if sandbox else command,
                stdin=child_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                cwd="/",
                env=_environment(backend, limits, sandbox, gpu, self._folder.name),
                start_new_session=True,
            ).result()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def fork(self, descriptors: list[int]) -> None:
        with contextlib.suppress(OSError):  # if it has died, the worker's sockets close and `error_output` says why
            socket.send_fds(self._control, [b"w"], descriptors)

    def error_output(self) -> str:
        """Why the process ended: what it wrote to stderr, or the last line of a traceback."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        text = os.pread(self._log.fileno(), 1 << 16, 0).decode(errors="replace").strip()
        return text.rpartition("\n")[2] if "Traceback" in text else text

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self._control.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(psutil.Error):
                for process in psutil.Process(self._process.pid).children(recursive=True):
                    process.kill()
            self._process.kill()
            self._process.wait()
        self._parent.shutdown(wait=False)
        self._log.close()
        self._folder.cleanup()
