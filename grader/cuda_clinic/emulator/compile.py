"""CUDA C++ to PTX through NVRTC, which needs neither a GPU nor a driver."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

from cuda_clinic.emulator.ptx import SOURCE_NAME
from cuda_clinic.errors import MachineError

DEFAULT_ARCHITECTURE = 90

# Our own versions of CuPy's headers. They lack some of what CuPy's have, so a refusal proves nothing about the source.
_OWN_HEADERS = Path(__file__).with_name("include")
_OWN_HEADER = re.compile(r'#\s*include\s*[<"](cupy/complex\.cuh)')
# One marker file for each group of headers. The wheels and the toolkits put the groups in different folders.
_HEADER_MARKERS = ("cuda_fp16.h", "cuda/std/type_traits", "crt/host_defines.h")
_DIAGNOSTIC = re.compile(
    r"^(?:(?P<file>.+?)\((?P<line>\d+)\)|\w+)"
    r"[ :]+(?:catastrophic error|error|fatal)(?: #[\w-]+)? *: (?P<message>.*)$",
    re.MULTILINE,
)
# A machine with CuPy and the whole toolkit has these, so their absence is not the program's fault.
_FOREIGN_HEADER = re.compile(r'cannot open source file "((?:cupy/|crt/|curand|cublas|cufft|cusparse)[^"]*)"')
_EXTERN_FUNCTION = re.compile(r"^\.extern \.func\s*(?:\([^)]*\))?\s*([\w$]+)", re.MULTILINE)
_BUILT_IN_FUNCTIONS = frozenset({"vprintf", "malloc", "free", "__assertfail"})
_SHARED_ARRAY = re.compile(r"\.shared \.align \d+ \.b8 [\w$]+\[(\d+)\]")
_CONSTANT_ARRAY = re.compile(r"\.const \.align \d+ \.b8 [\w$]+\[(\d+)\]")
_INSTANTIATED_AT = re.compile(rf"at line (\d+) of (?:\S*/)?{re.escape(SOURCE_NAME)}")


@dataclass(frozen=True)
class Diagnostic:
    """One compiler error. `line` counts in the CUDA source from 1, and is 0 when the error has no place there."""

    line: int
    message: str


class CompileError(Exception):
    """NVRTC refused the source or the options. `status` is its name for why, such as NVRTC_ERROR_COMPILATION.

    `unavailable_header` is set when the source may be right, and needs a header that the emulator does not come with.
    """

    def __init__(self, log: str, status: str) -> None:
        super().__init__(log or status)
        self.log = log
        self.status = status
        self.diagnostics = _diagnostics(log) or (Diagnostic(0, log.strip() or status),)
        foreign = _FOREIGN_HEADER.search(log)
        self.unavailable_header = foreign[1] if foreign else None


@dataclass(frozen=True)
class Compiled:
    ptx: str
    lowered_names: Mapping[str, str]
    log: str


def compile_cuda(
    source: str,
    options: Iterable[str] = (),
    name_expressions: Iterable[str] = (),
    architecture: int | None = None,
    debug: bool = False,
) -> Compiled:
    """Compile as CuPy would, but to PTX with line information. Equal requests in one process compile once."""
    flags = _flags(tuple(options), architecture or DEFAULT_ARCHITECTURE, debug)
    names = tuple(name_expressions)
    compiled = _compile(source, flags, names)
    if _assembler_may_refuse(compiled.ptx):
        _compile(source, _to_machine_code(flags), names)
    return compiled


def assembler_log(
    source: str, options: Iterable[str], name_expressions: Iterable[str], architecture: int | None, debug: bool
) -> str:
    """Compile on to machine code, and return what ptxas says of each function's registers and stack."""
    flags = _flags(tuple(options), architecture or DEFAULT_ARCHITECTURE, debug)
    return _compile(source, (*_to_machine_code(flags), "--ptxas-options=-v"), tuple(name_expressions)).log


def _to_machine_code(flags: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(flag.replace("-arch=compute_", "-arch=sm_") for flag in flags)


def substituted_header(source: str) -> str | None:
    """The header of CuPy's that the source includes and the emulator has its own version of, if any."""
    match = _OWN_HEADER.search(source)
    return match[1] if match else None


def warm() -> None:
    """Load NVRTC and let it set itself up, so that forked children do not each pay for that. Starts no thread."""
    compile_cuda('extern "C" __global__ void warm(float* x) { x[threadIdx.x] = sqrtf(x[0]); }')


def nvrtc_version() -> tuple[int, int]:
    _, major, minor = _nvrtc().nvrtcVersion()
    return major, minor


@functools.cache
def include_folders() -> tuple[Path, ...]:
    """The CUDA headers that were installed with the NVRTC in use. Those of another version may not compile."""
    _nvrtc()
    from cuda.pathfinder import load_nvidia_dynamic_lib

    home = Path(load_nvidia_dynamic_lib("nvrtc").abs_path).resolve().parents[1]
    # A toolkit, conda or the CUDA 13 wheels; the CUDA 12 wheels, which have a folder each; Debian's packages.
    roots = [home / "include", *sorted(home.parent.glob("cuda_*/include")), home.parent / "include"]
    candidates = [folder for root in (*roots, Path("/usr/local/cuda/include")) for folder in (root, root / "cccl")]
    found = (next((folder for folder in candidates if (folder / marker).is_file()), None) for marker in _HEADER_MARKERS)
    return tuple(dict.fromkeys(folder for folder in found if folder))


@functools.cache
def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # The shared library is loaded by the first call.
    except (ImportError, OSError, RuntimeError) as error:
        raise MachineError(
            "The emulator needs NVIDIA's runtime compiler, NVRTC, and could not load it. Install it with\n"
            "  pip install cuda-bindings 'cuda-toolkit[cccl,cudart,nvrtc]'\n"
            f"It needs no GPU, but it does not exist for macOS. The loader said: {error}"
        ) from error
    return nvrtc


def _flags(options: tuple[str, ...], architecture: int, debug: bool) -> tuple[str, ...]:
    """The user's options and then CuPy's, in CuPy's order, because the last of two conflicting options wins."""
    _, supported = _nvrtc().nvrtcGetSupportedArchs()
    target = max((known for known in supported if known <= architecture), default=min(supported))
    flags = list(options)
    if not any(option.startswith(("-std", "--std")) for option in options):
        flags.append("--std=c++17")
    flags += [f"-I{folder}" for folder in (*include_folders(), _OWN_HEADERS)]
    flags += ["-ftz=true", f"-arch=compute_{target}", "--device-as-default-execution-space"]
    if not {"-G", "--device-debug"} & set(options):
        flags.append("-G" if debug else "-lineinfo")
    return tuple(flags)


def _assembler_may_refuse(ptx: str) -> bool:
    """CuPy goes on to machine code, where some errors first show. That is slow, so it is tried only on suspicion."""
    shared, constant = (sum(map(int, array.findall(ptx))) for array in (_SHARED_ARRAY, _CONSTANT_ARRAY))
    return max(shared, constant) >= 48 * 1024 or not _BUILT_IN_FUNCTIONS.issuperset(_EXTERN_FUNCTION.findall(ptx))


@functools.lru_cache(maxsize=256)
def _compile(source: str, flags: tuple[str, ...], name_expressions: tuple[str, ...]) -> Compiled:
    nvrtc = _nvrtc()
    status, program = nvrtc.nvrtcCreateProgram(source.encode(errors="replace"), SOURCE_NAME.encode(), 0, [], [])
    _check(status)
    try:
        for expression in name_expressions:
            _check(*nvrtc.nvrtcAddNameExpression(program, expression.encode()))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
        log = _text(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        _check(status, log)
        lowered = {name: _lowered_name(program, name) for name in name_expressions}
        return Compiled(_text(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX), MappingProxyType(lowered), log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _check(status: Any, log: str = "") -> None:
    if status.name == "NVRTC_ERROR_BUILTIN_OPERATION_FAILURE":
        raise MachineError(f"NVRTC is installed only in part. Reinstall CUDA Clinic. It said: {log.strip()}")
    if status.name == "NVRTC_ERROR_OUT_OF_MEMORY":
        raise MemoryError("NVRTC ran out of memory")
    if status.name != "NVRTC_SUCCESS":
        raise CompileError(log, status.name)


def _lowered_name(program: Any, expression: str) -> str:
    status, name = _nvrtc().nvrtcGetLoweredName(program, expression.encode())
    _check(status)
    return name.decode()


def _text(program: Any, get_size: Any, get_text: Any) -> str:
    status, size = get_size(program)
    _check(status)
    buffer = bytearray(size)
    _check(*get_text(program, buffer))
    return buffer.rstrip(b"\0").decode(errors="replace")


def _diagnostics(log: str) -> tuple[Diagnostic, ...]:
    """The errors in a log. One inside a header's template is placed on the user's line that instantiated it."""
    found = []
    for match in _DIAGNOSTIC.finditer(log):
        if Path(match["file"] or "").name == SOURCE_NAME:
            line = int(match["line"])
        else:
            context = _INSTANTIATED_AT.search(log[match.end() :].split("\n\n")[0])
            line = int(context[1]) if context else 0
        found.append(Diagnostic(line, match["message"].strip()))
    return tuple(found)
