"""The kernels and device variables that a program registers, by the host addresses that stand for them."""

import functools
import re
from dataclasses import dataclass, replace

from cuda_clinic.emulator import declarations, ptx
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.module import Module
from cuda_clinic.emulator.naming import source_name
from cuda_clinic.emulator.parse import ParseError, parse
from cuda_clinic.errors import MachineError
from cuda_clinic.hosts.cpp.builder.errors import BuildFailed
from cuda_clinic.hosts.cpp.builder.options import Options
from cuda_clinic.hosts.cpp.builder.program import Build, build
from cuda_clinic.hosts.cpp.builder.sources import Project
from cuda_clinic.runtime.core import Runtime
from cuda_clinic.runtime.kernels import LoadedKernel
from cuda_clinic.runtime.status import CudaError

_PRIVATE_NAME = re.compile(r"\$str\b|\b__unnamed_\d+")  # each file's compiler numbers these afresh


@dataclass(frozen=True)
class _Recompiler:
    """A `ptx.Compiler` for one file's device code."""

    project: Project
    log: str
    number: int

    def assembler_log(self) -> str:
        return self.log

    def debug_ptx(self) -> str:
        try:
            return build(replace(self.project, debug=True)).ptx[self.number]
        except (BuildFailed, MachineError):
            return ""


class Modules:
    """A file's device code is loaded when it is first used. A module's handle is its number, counted from 1."""

    def __init__(self, runtime: Runtime, project: Project, built: Build) -> None:
        self._runtime, self._project, self._built = runtime, project, built
        self._options = Options.read(project.options)
        self.count = 0
        self.functions: dict[int, tuple[int, str]] = {}  # each with its module's handle and its name there
        self.variables: dict[int, tuple[int, str]] = {}
        self._loaded: dict[int, Module] = {}
        self._kernels: dict[int, LoadedKernel] = {}

    def reset(self) -> None:
        self._loaded.clear()
        self._kernels.clear()

    def kernel(self, address: int) -> LoadedKernel:
        if address not in self.functions:
            raise CudaError("cudaErrorInvalidResourceHandle" if address else "cudaErrorInvalidDeviceFunction")
        if address not in self._kernels:
            handle, symbol = self.functions[address]
            self._kernels[address] = LoadedKernel(source_name(symbol), self._module(handle).kernels[symbol])
        return self._kernels[address]

    @property
    def has_kernels(self) -> bool:
        """Whether the program has used any."""
        return bool(self._kernels)

    def variable(self, address: int) -> Allocation | None:
        if address not in self.variables:
            return None
        handle, symbol = self.variables[address]
        return self._module(handle).variables[symbol]

    @functools.cached_property
    def parameter_names(self) -> dict[str, tuple[str, ...]]:
        """For each of the student's kernels."""
        return declarations.kernels(self._built.listing)

    def _module(self, handle: int) -> Module:
        number = 0 if self._options.separate else handle - 1
        if number not in self._loaded:
            self._check_images()
            try:
                tree = self._linked() if self._options.separate else self._parsed(number)
            except ParseError as error:
                raise self._runtime.unsupported("the emulator cannot read this program's PTX", str(error)) from None
            tree.source = self._built.listing
            self._loaded[number] = self._runtime.device.load(tree)
        return self._loaded[number]

    def _parsed(self, number: int) -> ptx.Module:
        tree = parse(self._built.ptx[number])
        tree.compiler = _Recompiler(self._project, self._built.assembler_logs[number], number)
        return tree

    def _linked(self) -> ptx.Module:
        whole = ptx.Module()
        for number, text in enumerate(self._built.ptx):
            tree = parse(_PRIVATE_NAME.sub(rf"\g<0>_{number}_", text))
            whole.target = tree.target
            whole.functions |= tree.functions
            known = whole.variables
            known |= {name: each for name, each in tree.variables.items() if not (each.extern and name in known)}
        return whole

    def _check_images(self) -> None:
        images, ours = self._options.images, self._runtime.architecture
        if images and not any(image.runs_on(ours) for image in images):
            kinds = (f"{'PTX' if each.is_ptx else 'machine code'} for {each.architecture / 10}" for each in images)
            lines = [
                "the program was built for another kind of GPU",
                f"It holds {' and '.join(dict.fromkeys(kinds))}, and this GPU has compute capability {ours / 10}.",
                "Machine code runs only on its own generation of GPU, and PTX on its own and later ones.",
            ]
            self._runtime.report("compile-error", lines)
            raise CudaError("cudaErrorNoKernelImageForDevice")
