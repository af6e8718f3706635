"""The student's progress, kept in the work folder and shared by every kernel and command."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from cuda_clinic import codec
from cuda_clinic.exercises import Verdict
from cuda_clinic.notebook.work.folder import DamagedRecord, WorkFolder, read_record, write_record

VERSION = 1
FILE = "progress.json"


@dataclass(frozen=True)
class Attempts:
    """What the student has done on one exercise. A pass stays, so that experimenting afterwards costs nothing."""

    checks: int = 0
    hints: int = 0
    passed_on: str | None = None  # the back end of the latest pass

    @property
    def status(self) -> str:
        if self.passed_on:
            return "passed"
        return "started" if self.checks or self.hints else "new"

    def after_check(self, verdict: Verdict) -> "Attempts":
        passed_on = verdict.backend if verdict.status == "passed" else self.passed_on
        return replace(self, checks=self.checks + 1, passed_on=passed_on)

    def after_hint(self, number: int) -> "Attempts":
        return replace(self, hints=max(self.hints, number))


Change = Callable[[Attempts], Attempts]


def load(work: WorkFolder) -> tuple[dict[str, Attempts], list[str]]:
    """Attempts by exercise id, and notes for the student. The caller holds the folder's lock."""
    path = work.state / FILE
    try:
        entries = read_record(path, VERSION)
        return {name: codec.loads(Attempts, codec.dumps(entry)) for name, entry in entries.items()}, []
    except (DamagedRecord, codec.DecodeError):
        kept = work.keep(f"damaged-{FILE}", path.read_bytes())
        path.unlink()
        return {}, [f"The progress file was damaged and is kept as {kept}. Run your `check` cells to count them again."]


def save(work: WorkFolder, attempts: dict[str, Attempts]) -> None:
    """The caller holds the folder's lock."""
    write_record(work.state / FILE, VERSION, {name: asdict(entry) for name, entry in attempts.items()})
