"""Find lesson folders and load their `exercises.py`."""

import difflib
import hashlib
import sys
import traceback
import types
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises.cells import read_text
from cuda_clinic.exercises.declare import Demo, Exercise, Lesson, Prediction
from cuda_clinic.runner.paths import PACKAGE

_Item = TypeVar("_Item", Exercise, Demo, Prediction)


@dataclass(frozen=True)
class LessonFolder:
    path: Path
    declared: Lesson
    code: str = field(repr=False)  # the text of exercises.py

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def notebook(self) -> Path:
        return self.path / f"{self.name}.ipynb"

    @property
    def recordings(self) -> Path:
        return self.path / "recordings.json"

    @property
    def version(self) -> str:
        """Changes whenever exercises.py does. A file that it reads does not count."""
        return hashlib.sha256(self.code.encode()).hexdigest()[:12]

    @property
    def exercises(self) -> tuple[Exercise, ...]:
        return self.declared.exercises

    def exercise(self, id: str) -> Exercise:
        return self._find("exercise", self.declared.exercises, id)

    def demo(self, id: str) -> Demo:
        return self._find("demonstration", self.declared.demos, id)

    def prediction(self, id: str) -> Prediction:
        return self._find("prediction", self.declared.predictions, id)

    def _find(self, what: str, items: Sequence[_Item], id: str) -> _Item:
        known = {item.id: item for item in items}
        if id in known:
            return known[id]
        close = difflib.get_close_matches(str(id), known, 1, 0.8)
        remedy = f"Did you mean `{close[0]}`?" if close else f"It has: {', '.join(known) or 'none'}."
        raise ClinicError(f"Lesson {self.name} has no {what} `{id}`. {remedy}")


def load_lesson(folder: Path | str) -> LessonFolder:
    file = Path(folder).resolve() / "exercises.py"
    if not file.is_file():
        raise ClinicError(f"{file.parent} has no exercises.py. Each lesson's notebook needs that file beside it.")
    code = read_text(file)
    module = types.ModuleType(f"_lesson_{hashlib.sha256(bytes(file)).hexdigest()[:12]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(code, str(file), "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise ClinicError(f"{file} cannot be loaded{describe_mistake(error, file)}") from error
    declared = getattr(module, "LESSON", None)
    if not isinstance(declared, Lesson):
        raise ClinicError(f"{file} must set `LESSON = Lesson(...)`.")
    return LessonFolder(file.parent, declared, code)


def describe_mistake(error: Exception, file: Path) -> str:
    """The end of a sentence about an exception in an author's file: its line, type and message."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    return f"{f' (line {lines[-1]})' if lines else ''}: {type(error).__name__}: {error}"


def lesson_folders(root: Path | str) -> list[Path]:
    """A folder is a lesson if it has an exercises.py. A course may also hold assignments that are not lessons."""
    return [file.parent for file in sorted(Path(root).glob("*/exercises.py"))]


def load_lessons(root: Path | str) -> list[LessonFolder]:
    return [load_lesson(folder) for folder in lesson_folders(root)]


def bundled(part: Literal["solutions", "notebooks"]) -> Path:
    """The course's own lessons: inside the package when it came from a wheel, and beside it in a checkout."""
    return PACKAGE / "course" / part if (PACKAGE / "course").is_dir() else PACKAGE.parents[1] / part
