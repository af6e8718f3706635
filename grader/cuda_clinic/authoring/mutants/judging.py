"""Judges a lesson's mutants. They run on the emulator only, since one may never end."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

from cuda_clinic.authoring.build import draft
from cuda_clinic.authoring.catalog import Catalog
from cuda_clinic.authoring.mutants.equivalents import read_equivalents, stale_records
from cuda_clinic.authoring.mutants.generate import Change, Mutant, mutants_of
from cuda_clinic.authoring.parallel import Progress, run_all
from cuda_clinic.authoring.preprocessor import EQUIVALENTS_FILE
from cuda_clinic.authoring.regions import solution_of
from cuda_clinic.authoring.source import Source
from cuda_clinic.authoring.verify import Options, Outcome
from cuda_clinic.errors import ClinicError, MachineError
from cuda_clinic.exercises import Exercise, Verdict, judge
from cuda_clinic.exercises.criteria import groups_of
from cuda_clinic.runner import Runner

# An invalid mutant does not compile, so it says nothing about the inputs.
Fate = Literal["killed", "equivalent", "left", "invalid"]


@dataclass
class Results:
    outcomes: list[Outcome] = field(default_factory=list)
    fates: dict[Change, Fate] = field(default_factory=dict)

    def having(self, fate: Fate) -> list[Change]:
        return [change for change, found in self.fates.items() if found == fate]


def try_mutants(
    catalog: Catalog,
    folder: Path,
    options: Options,
    only: Collection[Change] | None = None,
    progress: Progress | None = None,
) -> Results:
    """Judge the mutants of one lesson's solutions, or `only` those with these changes."""
    release = draft(catalog, folder)
    results = Results([Outcome("source", tuple(release.mistakes))])
    if (source := release.source) is None:
        return results
    with Runner(folder=folder) as runner:
        try:
            results.outcomes.append(Outcome(EQUIVALENTS_FILE, tuple(stale_records(source))))
            recorded = read_equivalents(source)
        except ClinicError as error:
            return Results([Outcome(EQUIVALENTS_FILE, (str(error),))])
        judging = _Judging(source, runner, options.seed)
        mutants: list[Mutant] = []
        for exercise in options.chosen(source.lesson):
            if only is None or any(change.exercise == exercise.id for change in only):
                faults = tuple(judging.solution_faults(exercise))
                results.outcomes.append(Outcome(f"`{exercise.id}`, solution", faults))
                mutants += [] if faults else mutants_of(exercise, solution_of(source.answer(exercise.id)))
        mutants = [mutant for mutant in mutants if only is None or mutant.change in only]
        judged = run_all(partial(judging.fate, recorded), mutants, options.jobs, progress)
    for mutant, (fate, mistake) in zip(mutants, judged, strict=True):
        results.fates[mutant.change] = fate
        subject = f"`{mutant.change.exercise}`, {mutant.kind}: {mutant.change}"
        results.outcomes.append(Outcome(subject, (mistake,) if mistake else ()))
    return results


@dataclass(frozen=True)
class _Judging:
    source: Source
    runner: Runner
    seed: int

    def solution_faults(self, exercise: Exercise) -> Iterator[str]:
        """If the solution itself failed, every mutant would seem to be killed."""
        verdict = self._judge(exercise, solution_of(self.source.answer(exercise.id)))
        if verdict.status != "passed":
            yield f"it does not pass, so its mutants were not tried: {verdict.message}"

    def fate(self, recorded: Collection[Change], mutant: Mutant) -> tuple[Fate, str | None]:
        """What became of a mutant, and what its author must do about that."""
        exercise = self.source.lesson.exercise(mutant.change.exercise)
        # Most mutants fail on the first input, and need none of the judge's further runs.
        inputs = groups_of(self.source.lesson, exercise)[0].exercise.inputs
        first_only = replace(
            exercise,
            inputs=lambda rng: islice(inputs(rng), 1),
            criteria=(),
            large_inputs=None,
            edge_inputs=None,
            kernel_outputs=(),
            debug_pass=False,
            any_architecture=False,
        )
        verdict = self._judge(first_only, mutant.text)
        if verdict.status != "failed":
            verdict = self._judge(exercise, mutant.text)
        if verdict.status == "failed":
            stale = f"its record in {EQUIVALENTS_FILE} is stale, because it fails: {verdict.message}"
            fate: Fate = "invalid" if "compile-error" in verdict.reasons else "killed"
            return fate, stale if mutant.change in recorded else None
        if verdict.status != "passed":
            return "left", f"it could not be judged: {verdict.message}"
        if mutant.change in recorded:
            return "equivalent", None
        return "left", "it passes"

    def _judge(self, exercise: Exercise, text: str) -> Verdict:
        lesson = self.source.lesson
        verdict = judge(self.runner, lesson, exercise, text, "emulator", self.seed, quick=True, show_hidden=True)
        if verdict.machine_fault:
            raise MachineError(verdict.message)
        return verdict
