"""What to build, and which of the files that the compiler read are the student's."""

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cuda_clinic import listing

CELL = "cell.cu"
ANSWER_CALLER = "judge.cuh"  # the name under which `support/answer.cuh` follows an answer
_SYSTEM = ("/usr/include", "/usr/lib", "/usr/local/include")


@dataclass(frozen=True)
class Project:
    """A program's first file as text, and everything else that decides what is built from it."""

    text: str
    path: str  # absolute, or CELL
    folder: str | None  # where options' paths start; None for an empty one
    other_files: tuple[str, ...]
    options: tuple[str, ...]
    architecture: int
    gpu_cuda: int | None = None  # for a GPU, the newest CUDA that it runs; None for the emulator
    debug: bool = False
    function: str = ""  # for an answer: the function to call in place of main
    declaration: str = ""  # and how the exercise declares it
    poison: bool = True  # for an answer on a GPU: whether new device memory is filled with a pattern


class Listing:
    """The student's files as one text. `paths` are those that the compiler read, the toolkit's included."""

    def __init__(self, project: Project, paths: Iterable[str], not_theirs: Iterable[Path]) -> None:
        self._project = project
        folders = {os.path.realpath(each) for each in (*_SYSTEM, *map(str, not_theirs))} - {"/usr"}
        self._foreign = tuple(folder + os.sep for folder in folders)
        real = dict.fromkeys(map(self._real, paths))
        self.files = [path for path in real if not path.startswith(self._foreign) and not self._is_first(path)]
        self.files = [path for path in self.files if os.path.isfile(path)]
        names = {path: self._short(path) for path in self.files}
        texts = {names[path]: Path(path).read_text(errors="replace") for path in self.files}
        self.text, starts = listing.join(project.text, texts)
        self._starts = {path: starts[name] for path, name in names.items()}
        self.start_of = functools.cache(self._start_of)

    def _real(self, path: str) -> str:
        return os.path.realpath(os.path.join(self._project.folder or "", path))

    def _short(self, path: str) -> str:
        folder = self._real(".")
        return os.path.relpath(path, folder) if path.startswith(folder + os.sep) else path

    def _is_first(self, path: str) -> bool:
        first = self._project.path
        return os.path.basename(path) == CELL if first == CELL else path == self._real(first)

    def _start_of(self, path: str) -> int | None:
        """The number of lines before a file's first; None if the file is not the student's."""
        real = self._real(path)
        return 0 if self._is_first(real) else self._starts.get(real)
