"""`cupy.cuda.Module`: code on the device, from source or from a binary, and the names in it."""

import re
from pathlib import Path
from typing import NoReturn

from cuda_clinic.emulator import declarations
from cuda_clinic.emulator.parse import ParseError, parse
from cuda_clinic.emulator.signature import Program
from cuda_clinic.runtime.status import STATUS
from cuda_clinic.standin.boundary import exposed
from cuda_clinic.standin.context import current
from cuda_clinic.standin.errors import CUDADriverError, through_driver
from cuda_clinic.standin.kernels.compiler import Source
from cuda_clinic.standin.kernels.launch import Function
from cuda_clinic.standin.kernels.nvrtc import CUBIN, ELF, Binaries

_FAT_BINARY = b"\x50\xed\x55\xba"


def _refuse(status: str, headline: str, *details: str, line: int | None = None) -> NoReturn:
    current().report("compile-error", [headline, *details], line=line)
    raise CUDADriverError(STATUS[status])


def _capability(architecture: int) -> str:
    return "{}.{}".format(*divmod(architecture, 10))


def _check_machine_code(built: int, what: str) -> None:
    ours = current().architecture
    if built // 10 != ours // 10 or built > ours:
        _refuse(
            "CUDA_ERROR_NO_BINARY_FOR_GPU",
            f"{what} was built for another kind of GPU",
            f"Its machine code is for compute capability {_capability(built)}, and this GPU has {_capability(ours)}.",
            "Machine code runs only on the generation of GPU that it was built for.",
        )


def _ptx_in(image: bytes, what: str) -> str:
    """The PTX of an image that this device would accept."""
    context = current()
    if ours := CUBIN.match(image):
        _check_machine_code(int(ours[1]), what)
        image = ours[2]
    elif image.startswith((ELF, _FAT_BINARY)):
        raise context.unsupported("the emulator cannot run machine code", "It runs kernel source and PTX.")
    text = image.rstrip(b"\0").decode(errors="replace").strip()
    target = re.search(r"^\s*\.target\s+sm_(\d+)", text, re.M)
    if target is None:
        _refuse("CUDA_ERROR_INVALID_IMAGE", f"{what} is not a compiled kernel", "It is neither PTX nor a cubin.")
    if int(target[1]) > context.architecture:
        wanted, ours_is = _capability(int(target[1])), _capability(context.architecture)
        _refuse(
            "CUDA_ERROR_INVALID_PTX",
            f"{what} was built for a newer GPU",
            f"Its PTX is for compute capability {wanted}, and this GPU has {ours_is}.",
            "PTX runs on the kind of GPU that it was built for and on later ones, never on earlier ones.",
        )
    return text


@exposed("cupy.cuda.Module")
class Module:
    def __init__(self) -> None:
        self._source: Source | None = None
        self._program: Program | None = None
        self._functions: dict[str, Function] = {}

    def load_file(self, filename: str) -> None:
        try:
            image = Path(filename).read_bytes()
        except OSError:
            raise CUDADriverError(STATUS["CUDA_ERROR_FILE_NOT_FOUND"]) from None
        self._load_image(image, f"`{Path(filename).name}`")

    def load(self, cubin: bytes) -> None:
        self._load_image(cubin, "the binary")

    def _load_image(self, image: bytes, what: str) -> None:
        context, text = current(), _ptx_in(image, what)
        if source := context.own(Binaries).get(text):
            self._load_source(source)
            return
        try:
            tree = parse(text)
        except ParseError as error:
            raise context.unsupported(f"the emulator cannot read the PTX in {what}", str(error)) from None
        with through_driver():
            context.check()
        self._loaded = context.device.load(tree, lambda line: context.host.line())

    def _load_source(self, source: Source) -> None:
        context = current()
        self._source, self._program = source, source.build()
        with through_driver():
            context.check()
        self._loaded = context.device.load(self._program.module, source.line_of())

    def get_function(self, name: str) -> Function:
        if name not in self._functions:
            lowered = self._lowered(name)
            if lowered not in self._loaded.kernels:
                self._refuse_name(name)
            kernel = self._loaded.kernels[lowered]
            parameters = self._program.parameters(name) if self._program else None
            self._functions[name] = Function(name, kernel, parameters)
        return self._functions[name]

    def get_global_var(self, name: str) -> int:
        lowered = self._lowered(name)
        if lowered not in self._loaded.variables:
            _refuse("CUDA_ERROR_NOT_FOUND", f"the module has no `__device__` or `__constant__` variable `{name}`")
        return self._loaded.variables[lowered].address

    def _lowered(self, name: str) -> str:
        return self._program.lowered_names.get(name, name) if self._program else name

    def _declared_on(self, name: str) -> int | None:
        if self._source is None:
            return None
        bare = re.escape(name.partition("<")[0])
        match = re.search(rf"\b(?:__global__|__device__)\b[^;{{}}]*?\b{bare}\s*\(", self._source.code)
        return self._source.line_of()(self._source.code.count("\n", 0, match.end()) + 1) if match else None

    def _refuse_name(self, name: str) -> NoReturn:
        headline, code = f"the compiled code has no kernel named `{name}`", self._source.code if self._source else ""
        mangled = next((each for each in self._loaded.kernels if f"{len(name)}{name}" in each), "")
        if mangled:
            details = [f"The compiler renamed it `{mangled}`."]
            details.append('C++ adds a function\'s parameter types to its name, unless it is declared `extern "C"`.')
        elif name.partition("<")[0] in declarations.kernels(code):
            details = ["A template is compiled only for the types that `name_expressions` lists."]
        else:
            known = ", ".join(f"`{each}`" for each in declarations.kernels(code) or self._loaded.kernels)
            details = [f"Its kernels are: {known}." if known else "It has no `__global__` function at all."]
        _refuse("CUDA_ERROR_NOT_FOUND", headline, *details, line=self._declared_on(name))
