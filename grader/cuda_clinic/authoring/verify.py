"""Turns a lesson into a list of claims, and tries each of them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cuda_clinic.authoring.answers import Answer, KnownAnswers, stray_files
from cuda_clinic.authoring.build import draft
from cuda_clinic.authoring.catalog import Catalog
from cuda_clinic.authoring.demos import (
    backends_for,
    listed,
    recorded_starters,
    recording_faults,
    symptom_faults,
    tool_faults,
)
from cuda_clinic.authoring.mutants.equivalents import stale_records
from cuda_clinic.authoring.parallel import Progress, run_all
from cuda_clinic.authoring.preprocessor import EQUIVALENTS_FILE
from cuda_clinic.authoring.references import reference_faults
from cuda_clinic.authoring.sanitizer import sanitizer_faults
from cuda_clinic.authoring.source import ProgramCell, Source
from cuda_clinic.authoring.variants.claims import Claim, VariantClaims, class_to_prove
from cuda_clinic.authoring.variants.recipes import read_recipes
from cuda_clinic.errors import ClinicError, MachineError
from cuda_clinic.exercises import Exercise, LessonFolder, Recording, judge, load_recordings, save_recordings
from cuda_clinic.findings import Backend
from cuda_clinic.hosts.cpp.compiler import find_nvcc
from cuda_clinic.magic import TOOLS, Tool
from cuda_clinic.runner import Runner
from cuda_clinic.runner.sanitizer.process import find_sanitizer
from cuda_clinic.runner.sanitizer.programs import ToolRun, sanitize


@dataclass(frozen=True)
class Options:
    on: Backend = "emulator"
    jobs: int = 1
    seed: int = 0
    record: bool = False
    sanitize: bool = False
    exercises: tuple[str, ...] = ()  # the ids to check; empty for the whole lesson
    variants: int | None = None  # how many students to deal for a trial; None proves the lesson's own deal, if any

    def chosen(self, lesson: LessonFolder) -> list[Exercise]:
        return [exercise for exercise in lesson.exercises if not self.exercises or exercise.id in self.exercises]


@dataclass(frozen=True)
class Outcome:
    subject: str
    mistakes: tuple[str, ...] = ()
    skipped: str = ""  # why the claim was not tried on this machine
    unproved: str = ""  # what the lesson offers no means to prove


def verify(catalog: Catalog, folder: Path, options: Options, progress: Progress | None = None) -> list[Outcome]:
    """One outcome for each claim of a lesson."""
    release = draft(catalog, folder)
    outcomes = [Outcome("source", tuple(release.mistakes))]
    if release.source is None:
        return outcomes
    with Runner(folder=folder) as runner:
        lesson_claims = _LessonClaims(release.source, runner, options, catalog.is_for_study)
        outcomes += run_all(_try, list(lesson_claims.claims()), options.jobs, progress)
        outcomes += lesson_claims.skipped
    if options.record:
        lesson_claims.save_recordings()
    return outcomes


def _try(claim: Claim) -> Outcome:
    subject, faults_of = claim
    try:
        return Outcome(subject, tuple(faults_of()))
    except MachineError:
        raise
    except ClinicError as error:
        return Outcome(subject, (str(error),))


def _missing(find: Callable[[], object]) -> str:
    """A lesson may show a C++ program, or the sanitizer. Without their tools, the rest of it can still be proved."""
    try:
        find()
    except MachineError as error:
        return str(error)
    return ""


class _LessonClaims:
    def __init__(self, source: Source, runner: Runner, options: Options, for_study: bool) -> None:
        self.for_study = for_study
        self.source, self.lesson, self.runner, self.options = source, source.lesson, runner, options
        self.recorded: dict[str, Recording] = {}
        self.skipped: list[Outcome] = []
        self.recipes = read_recipes(self.lesson)
        self.deal = class_to_prove(self.lesson, self.recipes, options.variants, options.seed)

    def claims(self) -> Iterator[Claim]:
        yield "wrong/ and right/", partial(stray_files, self.source)
        if (self.lesson.path / EQUIVALENTS_FILE).exists():
            yield EQUIVALENTS_FILE, partial(stale_records, self.source)
        for program in () if self.options.exercises else self.source.demos:
            if program.is_cpp and (problem := _missing(find_nvcc)):
                self.skipped.append(Outcome(f"demo `{program.id}`", skipped=problem))
                continue
            for backend in backends_for(program, self.options.on):
                subject = f"demo `{program.id}` on {backend}"
                if backend == "gpu" and program.magic.sanitize and (problem := _missing(find_sanitizer)):
                    self.skipped.append(Outcome(subject, skipped=problem))
                else:
                    yield subject, partial(self._shows_symptom, program, backend)
        if self.options.record and not self.options.exercises:
            for name, starter in recorded_starters(self.source).items():
                yield f"recording the {name}", partial(self._record_starter, name, starter)
        if self.lesson.recordings.exists() and not self.options.record:
            yield "recordings", partial(recording_faults, self.source)
        for exercise in self.options.chosen(self.lesson):
            for subject, faults_of in self._claims_of(exercise):
                yield f"`{exercise.id}`, {subject}", faults_of

    def _claims_of(self, exercise: Exercise) -> Iterator[Claim]:
        recipe, seed = self.recipes.get(exercise.id), self.options.seed
        known = KnownAnswers(self.source, exercise, recipe, self.for_study)
        self.skipped += [Outcome(f"`{exercise.id}`", unproved=text) for text in known.unproved]
        faults = list(reference_faults(self.lesson, exercise, seed))
        yield "known answers", lambda: known.mistakes
        yield "reference", lambda: faults
        if faults or (exercise.cpp and not exercise.harness):
            return  # verdicts would mean nothing
        solution = known.bases["solution"]
        yield "solution as a script", partial(self._runs_cleanly, solution)
        for answer in known.answers:
            yield answer.title, partial(self._gets_its_verdict, self.lesson, exercise, answer)
        if recipe:
            yield from VariantClaims(self.lesson, recipe, self.deal, self._gets_its_verdict, seed).claims(
                known.starter_points
            )
        for tool in TOOLS if self.options.sanitize else ():
            yield f"solution under {tool}", partial(sanitizer_faults, tool, self.lesson, exercise.id, solution, seed)

    def _shows_symptom(self, program: ProgramCell, backend: Backend) -> list[str]:
        run = self.runner.run(program.cell.source, backend, debug=program.magic.debug)
        demo = self.lesson.demo(program.id)
        found = list(symptom_faults(demo, run))
        if backend == "gpu" and not found:
            tools = self._sanitize(program.cell.source, program.magic.sanitize, program.magic.keep_pool)
            if not (found := list(tool_faults(demo, program, tools))):
                self.recorded[program.id] = Recording.of(run, tools)
        return found

    def _record_starter(self, name: str, starter: str) -> list[str]:
        """One that may never end is kept off the GPU."""
        if all(finding.kind != "timeout" for finding in self.runner.run(starter, "emulator").findings):
            tools = self._sanitize(starter, () if _missing(find_sanitizer) else TOOLS)
            self.recorded[name] = Recording.of(self.runner.run(starter, "gpu"), tools)
        return []

    def _sanitize(self, source: str, tools: tuple[Tool, ...], keep_pool: bool = False) -> list[ToolRun]:
        return list(sanitize(source, tools, self.lesson.path, self.runner.limits.seconds, keep_pool)) if tools else []

    def _runs_cleanly(self, solution: str) -> Iterator[str]:
        run = self.runner.run(solution, self.options.on)
        if run.error:
            yield f"it must run cleanly, but ends with {run.error!r}"
        if run.findings:
            yield f"it must run cleanly, but has findings: {listed(run.findings)}"

    def _gets_its_verdict(self, lesson: LessonFolder, exercise: Exercise, answer: Answer) -> Iterator[str]:
        verdict = judge(
            self.runner, lesson, exercise, answer.text, self.options.on, self.options.seed, show_hidden=True
        )
        if verdict.machine_fault:
            raise MachineError(verdict.message)
        account = " ".join(filter(None, [verdict.message, listed(verdict.findings)]))
        if "FileNotFoundError" in account:
            account += " An answer can open only what `Lesson(files=...)` names."
        if verdict.status == "unchecked":
            yield f"it could not be judged: {account}"
        elif answer.reason is None:
            if verdict.on_edge_input:
                account += " That is on one of `edge_inputs`. Do they have the types of `inputs`, and keep to the text?"
            if verdict.status != "passed":
                yield f"it must pass, but fails for {', '.join(verdict.reasons)}: {account}"
            elif verdict.findings:
                yield f"it passes, but must have no findings: {listed(verdict.findings)}"
        elif verdict.status == "passed":
            why = f" for `{answer.reason}`" if answer.reason else ""
            yield f"it passes, but must fail{why}. Make it wrong, or add an input that catches it"
        elif answer.reason and not {answer.reason, *answer.other_reasons} & set(verdict.reasons):
            yield f"it must fail for `{answer.reason}`, but fails for {', '.join(verdict.reasons)}: {account}"
        elif answer.points is not None and not math.isclose(verdict.proved_points, answer.points):
            earned = ", ".join(f"`{each.id}`" for each in verdict.criteria if each.points) or "no criterion"
            remedy = ". If that is meant, state `starter_points` in wrong/" if answer.title == "starter" else ""
            if verdict.proved_points < answer.points:
                remedy += "".join(f"\n`{each.id}`: {each.message}" for each in verdict.criteria if not each.points)
            yield f"it must earn {answer.points:g} points, but earns {verdict.proved_points:g}, for {earned}{remedy}"

    def save_recordings(self) -> None:
        """A demonstration that missed its symptom keeps its old recording. One that left the GPU loses it."""
        old = load_recordings(self.lesson)
        known = {**old, **self.recorded}
        wanted = [program.id for program in self.source.demos if "gpu" in backends_for(program, "gpu")]
        wanted += recorded_starters(self.source)
        if old or self.recorded:
            save_recordings(self.lesson, {name: known[name] for name in wanted if name in known})
