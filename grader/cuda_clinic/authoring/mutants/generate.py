"""Makes the mutants of a solution."""

from dataclasses import dataclass, field

from cuda_clinic.authoring.mutants.cuda import cuda_edits
from cuda_clinic.authoring.mutants.edits import Edit
from cuda_clinic.authoring.mutants.python import python_edits
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import Exercise
from cuda_clinic.magic import MAGIC_LINE


@dataclass(frozen=True)
class Change:
    """Names a mutant by its text and not its position, so the name outlasts edits to other lines."""

    exercise: str
    line: str  # the solution's line, with its spacing reduced to single spaces
    becomes: str
    occurrence: int = 1  # among the solution's lines that read the same

    def __str__(self) -> str:
        which = f" (occurrence {self.occurrence})" if self.occurrence > 1 else ""
        return f"`{self.line}`{which} becomes `{self.becomes}`"


@dataclass(frozen=True)
class Mutant:
    change: Change
    kind: str
    text: str = field(repr=False)  # the whole program


def mutants_of(exercise: Exercise, solution: str) -> list[Mutant]:
    """Every mutant of a solution, in the order of its lines, and each different from the others."""
    code = MAGIC_LINE.sub(lambda line: " " * len(line[0].encode()), solution, count=1).encode()
    find_edits = cuda_edits if exercise.language == "cpp" else python_edits
    try:
        edits = sorted(find_edits(code), key=lambda edit: edit.span.start)
    except SyntaxError as error:
        raise ClinicError(f"line {error.lineno} of its solution is not valid Python: {error.msg}") from error
    mutants = [_mutant(exercise, solution.encode(), edit) for edit in edits]
    return list({mutant.change: mutant for mutant in mutants if mutant.text != solution}.values())


def _mutant(exercise: Exercise, code: bytes, edit: Edit) -> Mutant:
    before, after = code[: edit.span.start].decode(), code[edit.span.end :].decode()
    above, _, left = before.rpartition("\n")
    right = after.partition("\n")[0]
    line, becomes = (single_spaced(left + middle + right) for middle in (edit.span.text, edit.replacement))
    first_line = single_spaced((left + edit.span.text + right).partition("\n")[0])
    occurrence = 1 + [single_spaced(each) for each in above.split("\n")].count(first_line)
    return Mutant(Change(exercise.id, line, becomes, occurrence), edit.kind, before + edit.replacement + after)


def single_spaced(text: str) -> str:
    return " ".join(text.split())
