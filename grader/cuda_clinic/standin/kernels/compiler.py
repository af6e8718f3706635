"""Compiling a program's kernel source, and the findings for source that does not compile."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from cuda_clinic.emulator.advice import advice
from cuda_clinic.emulator.compile import CompileError, substituted_header
from cuda_clinic.emulator.naming import on_line
from cuda_clinic.emulator.parse import ParseError
from cuda_clinic.emulator.signature import Program
from cuda_clinic.hosts.python.kernel_lines import editor_lines
from cuda_clinic.standin.context import current
from cuda_clinic.standin.errors import CompileException

ARCHITECTURE_FLAG = re.compile(r"--?(?:arch|gpu-architecture)=(?:sm|compute)_(\d+)[af]?")
_MOST_DIAGNOSTICS = 3


@dataclass(frozen=True)
class Source:
    """Kernel source as the program handed it over, on line `near`."""

    code: str
    options: tuple[str, ...] = ()
    name_expressions: tuple[str, ...] = ()
    backend: str = "nvrtc"
    near: int | None = field(default_factory=lambda: current().host.line())
    lines: tuple[int | None, ...] = ()  # in the editor, for generated source
    substituted: str = ""  # a name of CuPy's that generated source uses, and of which ours is only a likeness

    def line_of(self) -> Callable[[int], int | None]:
        """The function from this source's lines to the editor's."""
        lines = self.lines or editor_lines(self.code, current().script, self.near)
        return lambda line: lines[line - 1] if 0 < line <= len(lines) else self.near

    def build(self) -> Program:
        context = current()
        options = [option for option in self.options if not ARCHITECTURE_FLAG.fullmatch(option)]
        try:
            return Program(self.code, options, self.name_expressions, context.architecture, context.debug)
        except CompileError as error:
            self.explain(error)
            raise CompileException(error.log) from None
        except ParseError as error:
            raise context.unsupported("the emulator cannot read this kernel's PTX", str(error)) from None

    def explain(self, error: CompileError) -> None:
        context, first = current(), error.diagnostics[0]
        if error.unavailable_header:
            raise context.unsupported(f"the emulator does not have the header `{error.unavailable_header}`")
        if header := self.substituted or substituted_header(self.code):
            headline = f"the kernel does not compile with the emulator's version of `{header}`"
            where = on_line(self.line_of()(first.line))
            raise context.unsupported(headline, f"CuPy's may accept it. The compiler says{where}: {first.message}")
        if self.backend == "nvcc":
            raise context.unsupported("the emulator compiles with NVRTC, which refuses this source", first.message)
        line_of = self.line_of()
        others = error.diagnostics[1:_MOST_DIAGNOSTICS]
        lines = ["the kernel does not compile", f"The compiler says: {first.message}"]
        lines += filter(None, [advice(first.message)])
        for each in others:
            if line := line_of(each.line):
                lines.append(f"On line {line} it says: {each.message}")
                if (remedy := advice(each.message)) and remedy not in lines:
                    lines.append(remedy)
        context.report("compile-error", lines, line=line_of(first.line))
