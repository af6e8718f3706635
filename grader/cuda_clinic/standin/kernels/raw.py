"""`cupy.RawKernel` and `cupy.RawModule`. As in CuPy, nothing is compiled or loaded until it is needed."""

from collections.abc import Sequence
from typing import Any

from cuda_clinic.runtime.kernels import ATTRIBUTES
from cuda_clinic.standin.boundary import expect, exposed
from cuda_clinic.standin.context import current
from cuda_clinic.standin.cuda.memory import MemoryPointer, UnownedMemory
from cuda_clinic.standin.kernels import driver
from cuda_clinic.standin.kernels.compiler import Source
from cuda_clinic.standin.kernels.launch import Function
from cuda_clinic.standin.kernels.loader import Module


class _Modules(dict[object, Module]):
    """Equal source is loaded once, so kernels made from it share its `__device__` variables."""


def loaded_module(source: Source, log_stream: Any = None) -> Module:
    if source.backend not in ("nvrtc", "nvcc"):
        raise ValueError(f"Invalid backend {source.backend}")
    modules, key = current().own(_Modules), (source.code, source.options, source.name_expressions, source.lines)
    if key not in modules:
        module = Module()
        module._load_source(source)
        modules[key] = module
        if log_stream and module._program:
            log_stream.write(module._program.log)
    return modules[key]


def _from_file(path: str) -> Module:
    """CuPy remembers a file by its path, so it never notices that the file has been replaced."""
    modules = current().own(_Modules)
    if path not in modules:
        module = Module()
        module.load_file(path)
        modules[path] = module
    return modules[path]


def _attribute(name: str, is_settable: bool = False) -> Any:
    number = ATTRIBUTES.index(name)

    def set_value(self: "RawKernel", value: int) -> None:
        driver.funcSetAttribute(self.kernel.ptr, number, value)

    return property(lambda self: driver.funcGetAttribute(number, self.kernel.ptr), set_value if is_settable else None)


@exposed("cupy.RawKernel", "cupy._core.raw.RawKernel")
class RawKernel:
    def __init__(
        self,
        code: str,
        name: str,
        options: tuple[str, ...] = (),
        backend: str = "nvrtc",
        *,
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        jitify: bool | None = None,
    ) -> None:
        expect(code, str, "code")
        expect(name, str, "name")
        expect(options, tuple, "options")
        _refuse_rewriting(translate_cucomplex, jitify)
        self.code, self.name, self.options, self.backend = code, name, options, backend
        self.enable_cooperative_groups, self.file_path = enable_cooperative_groups, None
        self._source = Source(code, options, (), backend)
        self._function: Function | None = None

    def __call__(self, grid: Any, block: Any, args: Any, **options: Any) -> None:
        self.kernel(grid, block, args, enable_cooperative_groups=self.enable_cooperative_groups, **options)

    def compile(self, log_stream: Any = None) -> None:
        self._function = self._function or loaded_module(self._source, log_stream).get_function(self.name)

    @property
    def kernel(self) -> Function:
        self.compile()
        assert self._function
        return self._function

    @property
    def attributes(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ATTRIBUTES}

    max_threads_per_block = _attribute("max_threads_per_block")
    shared_size_bytes = _attribute("shared_size_bytes")
    const_size_bytes = _attribute("const_size_bytes")
    local_size_bytes = _attribute("local_size_bytes")
    num_regs = _attribute("num_regs")
    ptx_version = _attribute("ptx_version")
    binary_version = _attribute("binary_version")
    cache_mode_ca = _attribute("cache_mode_ca")
    max_dynamic_shared_size_bytes = _attribute("max_dynamic_shared_size_bytes", is_settable=True)
    preferred_shared_memory_carveout = _attribute("preferred_shared_memory_carveout", is_settable=True)


def _refuse_rewriting(translate_cucomplex: bool, jitify: bool | None) -> None:
    if translate_cucomplex or jitify:
        raise current().unsupported("the emulator does not have `jitify` or `translate_cucomplex`")


@exposed("cupy.RawModule", "cupy._core.raw.RawModule")
class RawModule:
    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | None = None,
        options: tuple[str, ...] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Sequence[str] | None = None,
        jitify: bool | None = None,
    ) -> None:
        if (code is None) == (path is None):
            raise TypeError("Exactly one of `code` and `path` keyword arguments must be given.")
        expect(code if path is None else path, str, "code" if path is None else "path")
        expect(options, tuple, "options")
        _refuse_rewriting(translate_cucomplex, jitify)
        self.code, self.file_path, self.options, self.backend = code, path, options, backend
        self.enable_cooperative_groups = enable_cooperative_groups
        self.name_expressions = tuple(name_expressions) if name_expressions else None
        self._source = Source(code or "", options, self.name_expressions or (), backend)
        self._module: Module | None = None

    def compile(self, log_stream: Any = None) -> None:
        if self._module is None:
            self._module = (
                loaded_module(self._source, log_stream) if self.file_path is None else _from_file(self.file_path)
            )

    @property
    def module(self) -> Module:
        self.compile()
        assert self._module
        return self._module

    def get_function(self, name: str) -> RawKernel:
        kernel = RawKernel(self.code or "", name, self.options, self.backend)
        kernel.enable_cooperative_groups = self.enable_cooperative_groups
        kernel._function = self.module.get_function(name)
        return kernel

    def get_global(self, name: str) -> MemoryPointer:
        return MemoryPointer(UnownedMemory(self.module.get_global_var(name), 0, self.module), 0)
