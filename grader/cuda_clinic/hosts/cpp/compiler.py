"""Finds an nvcc, and a g++ that it accepts."""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cuda_clinic.errors import MachineError

# The wheels get a folder of their own. In site-packages, a CuPy for CUDA 12 would pick up their CUDA 13 headers.
WHEELS_FOLDER = Path(sys.prefix, "nvcc")
_WHEELS = "cuda-toolkit[cccl,crt,cudart,curand,nvcc,nvtx,nvvm,profiler]==13.0.*"
INSTALL_WHEELS = (sys.executable, "-m", "pip", "install", "--target", str(WHEELS_FOLDER), _WHEELS)

_MAJORS = (12, 13)
_OLDEST_GCC = 7  # the first with C++17, which is nvcc's default


@dataclass(frozen=True)
class Nvcc:
    path: Path
    version: tuple[int, int]
    options: tuple[str, ...]  # what every command line needs with this install
    folders: tuple[Path, ...]  # the folders and single files that a sandbox must let it read


@functools.cache
def find_nvcc(newest_major: int = max(_MAJORS)) -> Nvcc:
    """The first nvcc that can build here. For a GPU, `newest_major` is the newest CUDA that it and its driver run."""
    compilers = _host_compilers()
    if not compilers:
        raise MachineError(
            "CUDA C++ programs need g++, which is not installed. Install it with `apt install g++`, "
            "`dnf install gcc-c++` or `conda install gxx`. The CuPy lessons work without it."
        )
    problems = []
    for path in _candidates():
        try:
            return _examine(path, compilers, newest_major)
        except MachineError as problem:
            problems.append(str(problem))
    cure = "Install the CUDA 12 Toolkit, or `conda install cuda-nvcc cuda-version=12`"
    if newest_major >= 13:
        cure = f"Install NVIDIA's wheels, which need no GPU, with `{shlex.join(INSTALL_WHEELS)}`"
    raise MachineError(f"CUDA C++ programs need nvcc. {' '.join(problems) or 'It is not installed.'} {cure}.")


def _candidates() -> Iterator[Path]:
    """The user's own choice comes first. cuda-pathfinder is no help: it ignores PATH, and gives only one answer."""
    toolkits = [*map(os.environ.get, ("CUDA_PATH", "CUDA_HOME")), "/usr/local/cuda"]
    folders = [
        Path(sys.prefix, "bin"),
        *map(Path, os.get_exec_path()),
        *(Path(toolkit, "bin") for toolkit in toolkits if toolkit),
        *(Path(entry, "nvidia/cu13/bin") for entry in (str(WHEELS_FOLDER), *sys.path)),
    ]
    found = (shutil.which("nvcc", path=folder) for folder in folders if folder.is_absolute())
    return iter(dict.fromkeys(Path(path).resolve() for path in found if path))


def _host_compilers() -> list[Path]:
    """The default g++, and then those that are installed beside it under a version's name."""
    search = os.pathsep.join([str(Path(sys.prefix, "bin")), *os.get_exec_path()])
    names = [os.environ.get("NVCC_CCBIN"), "g++", *(f"g++-{major}" for major in range(20, _OLDEST_GCC - 1, -1))]
    return [Path(path) for name in names if name and (path := shutil.which(name, path=search))]


def _examine(path: Path, compilers: list[Path], newest_major: int) -> Nvcc:
    # A dry run prints the toolkit's folders and version, even when `path` is only a script that calls the real one.
    plan = _output(path, "-ccbin", compilers[0], "--dryrun", "-E", "-x", "cu", os.devnull)
    found = re.search(r"__CUDACC_VER_MAJOR__=(\d+).*?__CUDACC_VER_MINOR__=(\d+)", plan)
    here = re.search(r"^#\$ _HERE_=(.*)", plan, re.MULTILINE)
    if not found or not here:
        raise MachineError(f"{path} does not work: {plan.strip()[-200:] or 'it printed nothing'}.")
    version = int(found[1]), int(found[2])
    usable = [major for major in _MAJORS if major <= newest_major]
    if version[0] not in usable:
        raise MachineError(f"{path} is for CUDA {version[0]}, and CUDA {' or '.join(map(str, usable))} is needed here.")

    root = Path(here[1]).resolve().parent
    includes = [Path(folder).resolve() for folder in re.findall(r'"-I([^"]+)"', plan)]
    newest_gcc = _newest_gcc(path, [*includes, Path("/usr/include")])
    compiler = next((one for one in compilers if _OLDEST_GCC <= _gcc_major(one) <= newest_gcc), None)
    if compiler is None:
        raise MachineError(
            f"{path} works with g++ {_OLDEST_GCC} to {newest_gcc}, and {compilers[0]} is version "
            f"{_gcc_major(compilers[0])}. One cure is `apt install g++-{newest_gcc}`."
        )
    options = ["-ccbin", str(compiler)]
    if (root / "lib/libcudart_static.a").is_file():  # the wheels have lib/, and their nvcc looks in lib64/
        options.append(f"-L{root / 'lib'}")
    # Debian keeps the profile in /etc. A script in ~/bin must not open the whole home folder to a sandbox.
    folders = [root, path, Path(here[1], "nvcc.profile").resolve(), *includes, compiler]
    folders += [prefix for prefix in compiler.resolve().parents[1:2] if (prefix / "lib/gcc").is_dir()]
    return Nvcc(path, version, tuple(options), tuple(dict.fromkeys(folders)))


def _newest_gcc(nvcc: Path, includes: list[Path]) -> int:
    """The bound in the toolkit's own header. Reading it takes far less time than a trial build."""
    for folder in includes:
        header = folder / "crt/host_config.h"
        if header.is_file() and (bound := re.search(rb"#if __GNUC__ > (\d+)", header.read_bytes())):
            return int(bound[1])
    raise MachineError(f"{nvcc} has no CUDA headers.")


def _gcc_major(compiler: Path) -> int:
    found = re.match(r"\d+", _output(compiler, "-dumpversion"))
    return int(found[0]) if found else 0


def _output(*command: Path | str) -> str:
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except OSError as error:
        return str(error)
    return result.stdout + result.stderr
