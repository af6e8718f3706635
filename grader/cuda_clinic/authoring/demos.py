"""Proves that a demonstration shows its symptom, and keeps its recording true."""

import re
from collections.abc import Iterable, Iterator

from cuda_clinic.authoring.source import ProgramCell, Source
from cuda_clinic.exercises import Demo, Symptom, load_recordings
from cuda_clinic.findings import Backend, Finding, Run

RECORD_AGAIN = "Run `clinic verify --on gpu --record`, or delete its entry from recordings.json"


def backends_for(program: ProgramCell, on: Backend) -> list[Backend]:
    """Where to try a demonstration. One that is pinned away from the GPU never goes there."""
    named = set(program.backends) or {"auto"}
    chosen: list[Backend] = ["legacy"] if "legacy" in named else []
    if named != {"legacy"}:
        chosen.append("emulator")
    if on == "gpu" and named & {"auto", "gpu"}:
        chosen.append("gpu")
    return chosen


def symptom_faults(demo: Demo, run: Run) -> Iterator[str]:
    """How a run differs from what the demonstration declares for its back end."""
    symptom = {"emulator": demo.emulator, "gpu": demo.gpu or demo.emulator, "legacy": demo.legacy}[run.backend]
    if symptom is None:
        yield "its cell runs on legacy, but its Demo has no `legacy=Symptom(...)`"
        return
    try:
        yield from _output_faults(symptom, run)
    except re.error as error:
        yield f"its symptom {error.pattern!r} is not a regular expression: {error}"
    found = {finding.kind for finding in run.findings}
    if run.unsupported or (run.backend == "emulator" and found != set(symptom.finds)):
        yield f"it should find {', '.join(symptom.finds) or 'nothing'}, but finds {listed(run.findings) or 'nothing'}"


def _output_faults(symptom: Symptom, run: Run) -> Iterator[str]:
    if not re.search(symptom.prints, run.stdout):
        yield f"it should print {symptom.prints!r}, but prints {run.stdout[:600]!r}"
    ending = f"ends with {run.error!r}" if run.error else "ends normally"
    if symptom.error is None and run.error:
        yield f"it should end normally, but {ending}"
    elif symptom.error is not None and not (run.error and re.search(symptom.error, run.error)):
        yield f"it should end with the error {symptom.error!r}, but {ending}"


def recording_faults(source: Source) -> Iterator[str]:
    """A recording must be of today's cell, and must show the symptom that a live GPU is held to."""
    cells = {program.id: program.cell.source for program in source.demos}
    for name, recording in load_recordings(source.lesson).items():
        run = recording.replay(cells.get(name, ""))
        faults = (
            symptom_faults(source.lesson.demo(name), run) if run else ["the cell has changed since it was recorded"]
        )
        yield from (f"demo `{name}`: {fault}. {RECORD_AGAIN}" for fault in faults)


def listed(findings: Iterable[Finding]) -> str:
    return "; ".join(f"{finding.kind} (line {finding.line}: {finding.headline})" for finding in findings)
