"""Reads a lesson's mutants.toml: the mutants that are right answers too, each with the reason."""

from collections.abc import Iterator
from typing import Annotated

import msgspec

from cuda_clinic.authoring.mutants.generate import Change, mutants_of, single_spaced
from cuda_clinic.authoring.preprocessor import EQUIVALENTS_FILE
from cuda_clinic.authoring.regions import solution_of
from cuda_clinic.authoring.source import Source
from cuda_clinic.authoring.tables import read_tables
from cuda_clinic.errors import ClinicError

VERSION = 1


class _Record(msgspec.Struct, forbid_unknown_fields=True):
    exercise: str
    line: str
    becomes: Annotated[list[str], msgspec.Meta(min_length=1)]
    why: Annotated[str, msgspec.Meta(pattern=r"\S")]
    occurrence: int = 1


class _File(msgspec.Struct, forbid_unknown_fields=True):
    equivalent: tuple[_Record, ...] = ()


def read_equivalents(source: Source) -> list[Change]:
    """The recorded changes. A lesson without the file has none."""
    path = source.lesson.path / EQUIVALENTS_FILE
    try:
        records = msgspec.convert(read_tables(path, VERSION), _File).equivalent if path.exists() else ()
    except (ClinicError, msgspec.ValidationError) as error:
        raise ClinicError(f"{EQUIVALENTS_FILE} cannot be used: {error}") from error
    return [
        Change(record.exercise, single_spaced(record.line), single_spaced(becomes), record.occurrence)
        for record in records
        for becomes in record.becomes
    ]


def stale_records(source: Source) -> Iterator[str]:
    """A message for each record that names no mutant of today's solutions. Nothing is run."""
    recorded = read_equivalents(source)
    current = {
        mutant.change
        for exercise in source.lesson.exercises
        if any(change.exercise == exercise.id for change in recorded)
        for mutant in mutants_of(exercise, solution_of(source.answer(exercise.id)))
    }
    for change in recorded:
        if change not in current:
            yield f"a record is stale: `{change.exercise}` has no mutant in which {change}. Correct or delete it"
