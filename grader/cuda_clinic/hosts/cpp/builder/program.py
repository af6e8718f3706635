"""Builds a project: an ordinary program for a GPU, or for the emulator a library with its PTX and debug information."""

import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from cuda_clinic import codec
from cuda_clinic.emulator.ptx import SOURCE_NAME
from cuda_clinic.findings import Finding
from cuda_clinic.hosts.cpp.builder import cache
from cuda_clinic.hosts.cpp.builder.dwarf import read_debug_info
from cuda_clinic.hosts.cpp.builder.options import Options
from cuda_clinic.hosts.cpp.builder.sources import Listing, Project
from cuda_clinic.hosts.cpp.builder.tools import LOG, SUPPORT, Tools
from cuda_clinic.hosts.cpp.builder.warnings import direct_uses
from cuda_clinic.hosts.cpp.compiler import Nvcc, find_nvcc
from cuda_clinic.hosts.cpp.debuginfo import DebugInfo

_HOST_OPTIONS = "-Xcompiler=-fPIC,-O0,-gdwarf-4,-fstack-reuse=none,-fstack-protector-strong,-fstack-clash-protection"
_NO_CUDA_LIBRARY = ("-shared", "-cudart=none", "--cudadevrt=none", "--no-device-link")
_CUDA_FUNCTION = re.compile(r"(__cuda|cuda|cu|cublas|cufft|curand|cusparse|cusolver|cudnn|nvtx|nvrtc|nppi?|nccl)[A-Z]")
_CLOCK = re.compile(r"clock|clock_gettime|gettimeofday|omp_get_wtime|_ZNSt6chrono\w+nowEv")
_PLACE = re.compile(r"(\.loc|inlined_at)\s+(\d+)\s+(\d+)")
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"(.*?)".*$', re.MULTILINE)
_RECORD, _PROGRAM = "build.json", "program"

# Each CUDA function that the program calls becomes a request with its integer arguments.
_FORWARDER = """
typedef unsigned long Word;
extern "C" long clinic_ask(const char*, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
#define FORWARD(name) extern "C" long name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, \\
    Word j) { return clinic_ask(#name, a, b, c, d, e, f, g, h, i, j); }
#define LINKED(name) extern "C" void name(void (*add)(Word)) { \\
    add(clinic_ask("__cudaRegisterFatBinary", 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)); }
__attribute__((used)) static char after_the_programs_arrays[64 << 20];  // takes the overruns of a global array
"""
_NEEDS_MAIN = 'extern "C" int clinic_main() asm("main");\n__attribute__((used)) static auto* main_is = clinic_main;\n'
_ON_GPU = """
#include <cstdio>
__attribute__((constructor)) static void print_each_line() { setvbuf(stdout, nullptr, _IOLBF, 0); }
"""
# New device memory holds a pattern, so that an earlier call's result cannot pass for this one's.
_POISON = """
extern "C" int __real_cudaMalloc(void**, size_t), cudaMemset(void*, int, size_t), cudaDeviceSynchronize();
extern "C" int __wrap_cudaMalloc(void** address, size_t size) {
    int status = __real_cudaMalloc(address, size);
    if (!status && size) cudaDeviceSynchronize(), cudaMemset(*address, 0xCB, size), cudaDeviceSynchronize();
    return status;
}
"""


@dataclass(frozen=True)
class Build:
    listing: str
    files: tuple[str, ...]  # the student's, beyond the first
    digest: str  # of their contents
    program: str = ""  # the path of what was built
    support: str = ""  # the path of the support library
    ptx: tuple[str, ...] = ()  # for each file with device code, in the order in which they register
    assembler_logs: tuple[str, ...] = ()  # likewise
    constructors: tuple[int, int] = (0, 0)  # the address and size of the table of static constructors
    info: DebugInfo = field(default_factory=DebugInfo)
    findings: tuple[Finding, ...] = ()  # from the compiler's warnings
    reads_clock: bool = False  # the host's


def build(project: Project) -> Build:
    """Raises BuildFailed for the program's faults, and MachineError for the machine's."""
    nvcc = find_nvcc(*([project.gpu_cuda] if project.gpu_cuda else []))
    key = cache.digest(project, nvcc, cache.own_version())
    with tempfile.TemporaryDirectory() as scratch:
        tools = Tools(project, nvcc, Path(scratch))
        built = _cached(key)
        if built is None:
            with cache.filling(key) as folder:
                built = (_for_gpu if project.gpu_cuda else _for_emulator)(tools, nvcc, folder)
                (folder / _RECORD).write_text(codec.dumps(built))
                shutil.rmtree(cache.folder() / key, ignore_errors=True)  # one whose headers have changed
        support = "" if project.gpu_cuda else str(_support(tools, nvcc))
    return replace(built, program=str(cache.folder() / key / _PROGRAM), support=support)


def _cached(key: str) -> Build | None:
    try:
        built = codec.loads(Build, ((cache.find(key) or Path("/")) / _RECORD).read_bytes())
    except (OSError, codec.DecodeError):
        return None
    return built if built.digest == cache.digest_of_files(built.files) else None


def _support(tools: Tools, nvcc: Nvcc) -> Path:
    key, name = cache.digest(nvcc, cache.own_version()), "libclinic.so"
    if not cache.find(key):
        with cache.filling(key) as folder:
            options = ("-O1", "-Xcompiler=-fPIC,-fno-builtin,-pthread", f"-Xlinker=-soname={name}")
            tools.run_on_ours(*_NO_CUDA_LIBRARY, *options, *sorted(SUPPORT.glob("*.cpp")), "-o", folder / name)
    return cache.folder() / key / name


def _glue(tools: Tools, text: str) -> Path:
    source = tools.scratch / "glue.cpp"
    source.write_text(text)
    tools.run_on_ours("-c", "-Xcompiler=-fPIC", source, "-o", source.with_suffix(".o"))
    return source.with_suffix(".o")


def _described(files: Listing) -> Build:
    return Build(files.text, tuple(files.files), cache.digest_of_files(files.files))


def _for_gpu(tools: Tools, nvcc: Nvcc, folder: Path) -> Build:
    project = tools.project
    options = Options.read(project.options).for_gpu(project.architecture)
    as_library = ["-Xcompiler=-fPIC"] if project.function else []
    objects, files = tools.compile([*options, *as_library, "-g"])
    glue = _glue(tools, _ON_GPU + (_POISON if project.function and project.poison else ""))
    wrap = "--wrap=cudaMalloc," if project.poison else ""
    linking = ["-shared", f"-Xlinker={wrap}-Bsymbolic,--no-undefined"] if project.function else []
    tools.run(*objects, glue, *_for_linker(options), *linking, "-o", folder / _PROGRAM)
    return _described(files)


def _for_emulator(tools: Tools, nvcc: Nvcc, folder: Path) -> Build:
    project, library = tools.project, folder / _PROGRAM
    options = Options.read(project.options).for_emulator(project.architecture)
    is_debug = project.debug or "-G" in options
    objects, files = tools.compile([*options, _HOST_OPTIONS, "-Xptxas=-v", "-G" if is_debug else "-lineinfo"])
    support = _support(tools, nvcc)
    wanted = _symbols(objects, defined=False) - _symbols([*objects, support], defined=True)
    names = sorted(filter(_CUDA_FUNCTION.match, wanted))
    stubs = "".join(f"{'LINKED' if 'LinkedBinary' in name else 'FORWARD'}({name})\n" for name in names)
    glue = _glue(tools, _FORWARDER + stubs + ("" if project.function else _NEEDS_MAIN))
    # The program's own names come first, as they do in an executable, even where the C library has one of them.
    linking = [*_NO_CUDA_LIBRARY, "-Xlinker=-Bsymbolic,--no-undefined"]
    tools.run(*objects, glue, support, *_for_linker(options), *linking, "-o", library)
    with library.open("rb") as file:
        info = read_debug_info(file, files.start_of)
    paths = [path for each in objects for path in each.parent.glob("*.ptx")]
    ptx = tuple(_on_listing_lines(path.read_text(errors="replace"), files.start_of) for path in paths)
    logs = tuple(path.with_name(LOG).read_text() for path in paths)
    return replace(
        _described(files),
        ptx=ptx,
        assembler_logs=logs,
        constructors=_defer_constructors(library),
        info=info,
        findings=tuple(direct_uses("".join(logs), files, _device_lines(ptx))),
        reads_clock=any(map(_CLOCK.fullmatch, wanted)),
    )


def _for_linker(options: Sequence[str]) -> list[str]:
    """`-x` would make nvcc take the object files for source."""
    return [word for word in options if not word.startswith(("-x=", "--x="))]


def _symbols(paths: Sequence[Path], defined: bool) -> set[str]:
    found = set()
    for path in paths:
        with path.open("rb") as file:
            table: Any = ELFFile(file).get_section_by_name(".symtab")
            listed = table.iter_symbols()
            found |= {each.name for each in listed if (each["st_shndx"] != "SHN_UNDEF") == defined}
    return found


def _defer_constructors(library: Path) -> tuple[int, int]:
    """Stop the dynamic linker from running the static constructors, and return their table.

    They make CUDA calls, which the worker can only answer once the library is loaded.
    """
    with library.open("r+b") as file:
        section: Any = ELFFile(file).get_section_by_name(".dynamic")
        tags = {tag["d_tag"]: (index, tag["d_val"]) for index, tag in enumerate(section.iter_tags())}
        index, size = tags["DT_INIT_ARRAYSZ"]
        file.seek(section["sh_offset"] + 16 * index + 8)
        file.write(bytes(8))
    return tags["DT_INIT_ARRAY"][1], size


def _device_lines(ptx: Sequence[str]) -> set[int]:
    """The listing's lines that have become device code. The listing is the last file in each text."""
    lines = set()
    for text in ptx:
        whole = _FILE.findall(text)[-1][0]
        lines |= {int(line) for _, file, line in _PLACE.findall(text) if file == whole}
    return lines


def _on_listing_lines(ptx: str, start_of: Callable[[str], int | None]) -> str:
    """PTX in which all of the student's files are one, the listing, under the name that the parser looks for."""
    starts = {number: start_of(path) for number, path in _FILE.findall(ptx)}
    whole = len(starts) + 1

    def moved(place: re.Match[str]) -> str:
        start, line = starts.get(place[2]), int(place[3])
        return place[0] if start is None else f"{place[1]} {whole} {line and start + line}"

    return _FILE.sub(r'.file \1 "other"', _PLACE.sub(moved, ptx)) + f'\n.file {whole} "{SOURCE_NAME}"\n'
