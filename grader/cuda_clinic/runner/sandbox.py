"""Bubblewrap around the workers: no network, no other processes, and only an allow-list of folders."""

import compileall
import contextlib
import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cuda_clinic.errors import MachineError
from cuda_clinic.hosts.cpp.compiler import find_nvcc
from cuda_clinic.runner import refusals
from cuda_clinic.runner.paths import PACKAGE, library_folders

SCRATCH_BYTES = 512 << 20

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf.d")
# Root could write these even with no capabilities. The NVIDIA driver does not start if all of /proc is read-only.
_KERNEL_SETTINGS = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/driver", "/proc/fs")
_FOLDER_VARIABLES = ("CUDA_PATH", "CUDA_HOME", "LD_LIBRARY_PATH")
_VARIABLES = (*_FOLDER_VARIABLES, "PATH", "CONDA_PREFIX", "NVCC_CCBIN", "CUDA_DEVICE_ORDER", "OPENBLAS_CORETYPE")
_WORKER_LAYERS = ("emulator", "runtime", "hosts", "standin", "runner")
_OR_TRUST = "To grade work that you trust without it, pass --no-sandbox."


def _allowed() -> list[Path]:
    named = [part for name in _FOLDER_VARIABLES for part in os.environ.get(name, "").split(":")]
    places: set[Path | str] = {*_SYSTEM, sys.prefix, sys.base_prefix, *named, PACKAGE, *library_folders()}
    places |= {Path(sys.executable).parent, Path(sys.executable).resolve().parent}
    if (link := Path(sys.executable)).is_symlink():  # a virtual environment may reach Python through a second link
        places.add(link.readlink().parent)
    for major in (12, 13):  # a GPU may need an older nvcc than the emulator takes
        with contextlib.suppress(MachineError):  # a C++ answer will say what is missing
            places.update(find_nvcc(major).folders)
    paths = {Path(place) for place in places if Path(place).is_absolute() and Path(place).exists()}
    return sorted((paths | {path.resolve() for path in paths}) - {Path("/")})


def _mounts(hide: Iterable[Path]) -> list[str]:
    """Read-only mounts of what is allowed, with empty folders over what must be hidden inside them."""
    allowed = _allowed()
    secrets = {path.resolve() for path in hide if path.exists()}
    if clash := secrets & {path.resolve() for path in allowed}:
        raise MachineError(f"{clash.pop()} must be hidden from students, but Python needs it. Use another folder.")
    # A folder that is reached through a link is mounted under both names, so its secrets are masked under both.
    masks = {
        place / secret.relative_to(place.resolve())
        for secret in secrets
        for place in allowed
        if secret.is_relative_to(place.resolve())
    }
    mounts: list[str] = []
    above: list[Path] = []
    for path in sorted({*allowed, *masks}):
        nearest = next((other for other in reversed(above) if path.is_relative_to(other)), None)
        if path in masks:
            mounts += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", "/dev/null", str(path)]
        elif nearest is None or nearest in masks:
            mounts += ["--ro-bind", str(path), str(path)]
        above.append(path)
    return mounts + [word for path in sorted(masks) if path.is_dir() for word in ("--remount-ro", str(path))]


@dataclass(frozen=True)
class Sandbox:
    """A bubblewrap command line that has been seen to work on this machine."""

    words: tuple[str, ...]

    @classmethod
    def find(cls, hide: Iterable[Path | str] = ()) -> "Sandbox":
        folders = [*os.get_exec_path(), str(Path(sys.prefix, "bin"))]
        programs = [Path(found).resolve() for folder in folders if (found := shutil.which("bwrap", path=folder))]
        problem = f"There is no sandbox for students' code: `bwrap` is not installed. {refusals.INSTALL}"
        hidden = [Path(path) for path in hide]
        for program in dict.fromkeys(programs):  # AppArmor may admit the system's copy and refuse conda's
            sandbox = cls._of(str(program), hidden)
            trial = sandbox.wrap([sys.executable, "-S", "-c", ""], gpu=False)
            result = subprocess.run(trial, capture_output=True, text=True, env=sandbox.environment())
            if result.returncode == 0:
                for layer in _WORKER_LAYERS:  # workers cannot write byte code, and would each compile it
                    compileall.compile_dir(PACKAGE / layer, quiet=2)
                return sandbox
            complaint = result.stderr.strip().rstrip(".") or "bwrap failed"
            problem = f"The sandbox does not work here: {complaint}. {refusals.cure_for(complaint)}"
        raise MachineError(f"{problem} {_OR_TRUST}")

    @classmethod
    def _of(cls, program: str, hide: list[Path]) -> "Sandbox":
        usage = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
        size = ("--size", str(SCRATCH_BYTES)) if "--size" in usage else ()
        checkout = [PACKAGE.parents[1] / name for name in ("solutions", "notebooks", "tests", "work", ".git")]
        return cls(
            (
                *(program, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
                *("--proc", "/proc", "--dev", "/dev"),
                *(word for path in _KERNEL_SETTINGS for word in ("--ro-bind-try", path, path)),
                *(*size, "--tmpfs", "/tmp", *size, "--tmpfs", "/dev/shm"),
                *_mounts([*hide, PACKAGE / "course", *checkout]),
            )
        )

    def wrap(self, command: list[str], gpu: bool) -> list[str]:
        devices = [str(node) for pattern in ("nvidia*", "dxg") for node in Path("/dev").glob(pattern)]
        extra = ["--ro-bind-try", "/sys", "/sys", *(word for node in devices for word in ("--dev-bind", node, node))]
        closing = ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]
        return [*self.words, *(extra if gpu else []), *closing, "--", *command]

    @staticmethod
    def environment() -> dict[str, str]:
        kept = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
        return {**kept, "HOME": "/tmp", "PYTHONPATH": os.pathsep.join(map(str, library_folders()))}


class OtherUser(Sandbox):
    """Where bubblewrap cannot start: root runs the workers as a user with no rights, and file modes do the hiding.

    The network and other processes stay in sight, so this suits only a container that serves one student.
    """

    @classmethod
    def named(cls, user: str, hide: Iterable[Path]) -> "OtherUser":
        """Refuses unless that user can start Python, and can neither read, write nor enter any of `hide`."""
        try:
            entry = pwd.getpwnam(user)
        except KeyError:
            raise MachineError(f"There is no user `{user}` to run students' code.") from None
        ids = ("--reuid", str(entry.pw_uid), "--regid", str(entry.pw_gid), "--clear-groups")
        sandbox = cls((shutil.which("setpriv") or "setpriv", *ids, "--inh-caps=-all", "--no-new-privs"))
        code = "import os, sys; print(*(p for p in sys.argv[1:] if any(os.access(p, m) for m in (1, 2, 4))))"
        trial = sandbox.wrap([sys.executable, "-I", "-c", code, *map(str, hide)], gpu=False)
        result = subprocess.run(trial, capture_output=True, text=True, env=sandbox.environment(), cwd="/")
        if result.returncode:
            raise MachineError(f"Python cannot be started as the user `{user}`: {result.stderr.strip()}")
        if exposed := result.stdout.strip():
            raise MachineError(f"The user `{user}` can reach {exposed}, which must be hidden from students.")
        return sandbox

    def wrap(self, command: list[str], gpu: bool) -> list[str]:
        return [*self.words, "--", *command]
