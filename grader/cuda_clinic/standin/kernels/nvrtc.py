"""CuPy's `compiler` and `nvrtc` modules, which give a program its binaries.

The emulator cannot run machine code. So the cubin that it hands out is its own: an ELF signature, the architecture
and the PTX. It loads, or is refused, exactly where a real one would.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cuda_clinic.emulator.compile import CompileError, compile_cuda, nvrtc_version
from cuda_clinic.standin.boundary import as_integer
from cuda_clinic.standin.context import current
from cuda_clinic.standin.errors import CompileException, NVRTCError
from cuda_clinic.standin.kernels.compiler import ARCHITECTURE_FLAG, Source

ELF = b"\x7fELF"
CUBIN = re.compile(rb"\x7fELF emulated sm_(\d+)\n(.*)", re.S)


class Binaries(dict[str, Source]):
    """The source of each PTX text that the program has been given, so that findings in it still have lines."""


@dataclass
class _Unit:
    code: str
    names: list[str] = field(default_factory=list)
    architecture: int = 0
    is_machine_code: bool = False
    ptx: str = ""
    log: str = ""
    lowered: dict[str, str] = field(default_factory=dict)

    def compile(self, options: Sequence[str]) -> None:
        """Raises CompileError."""
        targets = [match for option in options if (match := ARCHITECTURE_FLAG.fullmatch(option))]
        self.architecture = int(targets[-1][1]) if targets else 1  # NVRTC's default is the oldest that it knows
        self.is_machine_code = bool(targets) and "sm_" in targets[-1][0]
        source = Source(
            self.code, tuple(each for each in options if not ARCHITECTURE_FLAG.fullmatch(each)), (*self.names,)
        )
        try:
            compiled = compile_cuda(self.code, source.options, self.names, self.architecture)
            if targets and not re.search(rf"^\.target sm_{self.architecture}\b", compiled.ptx, re.M):
                raise CompileError(
                    "nvrtc: error: invalid value for --gpu-architecture (-arch)", "NVRTC_ERROR_INVALID_OPTION"
                )
        except CompileError as error:
            self.log = error.log
            source.explain(error)
            raise
        self.ptx, self.log, self.lowered = compiled.ptx, compiled.log, dict(compiled.lowered_names)
        current().own(Binaries)[self.ptx.strip()] = source

    @property
    def cubin(self) -> bytes:
        return ELF + f" emulated sm_{self.architecture}\n{self.ptx}".encode() if self.is_machine_code else b""


def compile_using_nvrtc(
    source: str,
    options: Sequence[str] = (),
    arch: str | None = None,
    filename: str = "kern.cu",
    name_expressions: Sequence[str] | None = None,
    log_stream: Any = None,
    cache_in_memory: bool = False,
) -> tuple[bytes, dict[str, str] | None]:
    unit = _Unit(source, list(name_expressions or ()))
    try:
        unit.compile([*options, f"-arch=sm_{arch or current().architecture}"])
    except CompileError as error:
        raise CompileException(error.log) from None
    if log_stream:
        log_stream.write(unit.log)
    return unit.cubin, unit.lowered or None


class _Units(list[_Unit]):
    """NVRTC's programs. A handle is a position, counted from 1."""


def _unit(handle: int) -> _Unit:
    return current().own(_Units)[as_integer(handle) - 1]


def createProgram(src: str, name: str, headers: Sequence[str], include_names: Sequence[str]) -> int:
    if headers:
        raise current().unsupported("the emulator cannot compile with headers that are given as strings")
    units = current().own(_Units)
    units.append(_Unit(src))
    return len(units)


def compileProgram(prog: int, options: Sequence[str]) -> None:
    try:
        _unit(prog).compile(options)
    except CompileError as error:
        raise NVRTCError(error.status) from None


NVRTC: dict[str, Any] = {
    "createProgram": createProgram,
    "compileProgram": compileProgram,
    "destroyProgram": lambda prog: None,
    "addNameExpression": lambda prog, name: _unit(prog).names.append(name),
    "getLoweredName": lambda prog, name: _unit(prog).lowered[name],
    "getPTX": lambda prog: _unit(prog).ptx.encode(),
    "getCUBIN": lambda prog: _unit(prog).cubin,
    "getProgramLog": lambda prog: _unit(prog).log,
    "getVersion": nvrtc_version,
    "NVRTCError": NVRTCError,
}
