"""Runs nvcc on a project's files, in a temporary folder."""

import json
import os
import re
import resource
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from cuda_clinic.errors import MachineError
from cuda_clinic.findings import Finding
from cuda_clinic.hosts.cpp.builder.errors import BuildFailed, explain
from cuda_clinic.hosts.cpp.builder.sources import ANSWER_CALLER, CELL, Listing, Project
from cuda_clinic.hosts.cpp.compiler import Nvcc

SUPPORT = Path(__file__).parents[1] / "support"
LOG = "unit.log"
_MOST_BYTES = 8 << 30  # of addresses, for each of the compiler's processes
_MOST_SECONDS = 120  # of processor time, likewise


def _limit_compiler() -> None:
    for limit, most in ((resource.RLIMIT_AS, _MOST_BYTES), (resource.RLIMIT_CPU, _MOST_SECONDS)):
        hard = resource.getrlimit(limit)[1]
        resource.setrlimit(limit, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))


class Tools:
    def __init__(self, project: Project, nvcc: Nvcc, scratch: Path) -> None:
        self.project, self.scratch, self._nvcc = project, scratch, nvcc

    def _attempt(self, *words: str | Path) -> tuple[bool, str]:
        """Whether nvcc succeeded, and what it printed."""
        done = subprocess.run(
            [self._nvcc.path, *self._nvcc.options, *words],
            cwd=self.project.folder or self.scratch,
            env={**os.environ, "LC_ALL": "C", "TMPDIR": str(self.scratch)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            preexec_fn=_limit_compiler,
        )
        if done.returncode < 0 or 128 < done.returncode < 255:
            message = "the compiler could not finish\nIt ran out of time or memory."
            raise BuildFailed(Finding("unsupported", "error", None, message))
        return done.returncode == 0, done.stdout

    def run(self, *words: str | Path) -> str:
        """Run nvcc on the student's code, and return what it printed. Raises BuildFailed."""
        succeeded, log = self._attempt(*words)
        if not succeeded:
            raise explain(log, self.project, self.listing)
        return log

    def run_on_ours(self, *words: str | Path) -> None:
        succeeded, log = self._attempt(*words)
        if not succeeded:
            raise MachineError(f"The C++ compiler does not work here: {log.strip()[-400:]}")

    def listing(self, paths: Iterable[str]) -> Listing:
        return Listing(self.project, paths, [*self._nvcc.folders, self.scratch])

    def compile(self, options: Sequence[str]) -> tuple[list[Path], Listing]:
        """An object file for each source file, each in a folder with nvcc's intermediate files and its log."""
        objects, read = [], []
        for number, source in enumerate([str(self._first_file()), *self.project.other_files]):
            folder = self.scratch / str(number)
            folder.mkdir(exist_ok=True)
            objects.append(folder / "unit.o")
            beside = ["-I", os.path.dirname(self.project.path) or "."] if number == 0 else []
            kept = ["--keep", "--keep-dir", str(folder), "-MD", "-MF", str(folder / "unit.d")]
            (folder / LOG).write_text(self.run("-c", source, "-o", objects[-1], *beside, *options, *kept))
            words = re.findall(r"(?:\\.|[^\s\\])+", (folder / "unit.d").read_text(errors="surrogateescape"))
            read += [re.sub(r"\\(.)", r"\1", word) for word in words]
        return objects, self.listing([*self.project.other_files, *read])

    def _first_file(self) -> Path:
        """The text is compiled from a copy: a cell has no file, and a file may be in an encoding that nvcc refuses."""
        project = self.project
        text = f"#line 1 {json.dumps(project.path, ensure_ascii=False)}\n{project.text}\n"
        if project.function:
            caller = (SUPPORT / "answer.cuh").read_text().replace("@function", project.function)
            text += f'\n#line 1 "{ANSWER_CALLER}"\n' + caller.replace("@declaration", project.declaration)
        path = self.scratch / ("program" + Path(project.path or CELL).suffix)
        path.write_text(text)
        return path
