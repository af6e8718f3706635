"""`clinic due`, `clinic extend` and `clinic accept`."""

import dataclasses
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cuda_clinic.cli.common import AsJson, Assignment, CourseFolder, err, out, print_json
from cuda_clinic.errors import ClinicError

if TYPE_CHECKING:
    from cuda_clinic.classroom.grade.decisions import Decision

app = typer.Typer()

Students = Annotated[list[str], typer.Argument(metavar="STUDENT...", help="Their ids in the course.")]
Zone = Annotated[str | None, typer.Option(help="The zone to read and show times in, such as Europe/Berlin.")]
LONGEST_DAYS = 3650


@app.command()
def due(
    assignment: Assignment,
    time: Annotated[str | None, typer.Argument(help='Such as "2027-03-31 23:59 +0200". Leave it out to look.')] = None,
    course: CourseFolder = Path(),
    timezone: Zone = None,
    none: Annotated[bool, typer.Option("--none", help="Remove the due date.")] = False,
    as_json: AsJson = False,
) -> None:
    """Set an assignment's due date, or show it with the extensions."""
    from cuda_clinic.classroom.course import Course
    from cuda_clinic.classroom.grade.decisions import deadlines, set_due
    from cuda_clinic.classroom.times import typed_time

    if time is not None and none:
        raise ClinicError("Give a time or --none, not both.")
    opened = Course(course)
    if time is not None or none:
        done = set_due(opened, opened.named(assignment), None if time is None else typed_time(time, timezone))
    else:
        done = deadlines(opened, opened.named(assignment))
    _show(done, _deadline_lines(done, timezone), as_json)


@app.command()
def extend(
    assignment: Assignment,
    students: Students,
    course: CourseFolder = Path(),
    days: Annotated[float, typer.Option(min=0, max=LONGEST_DAYS, help="Counted from the due date.")] = 0,
    hours: Annotated[float, typer.Option(min=0, max=24 * LONGEST_DAYS, help="Added to --days.")] = 0,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="The students' own due date.")] = None,
    timezone: Zone = None,
    none: Annotated[bool, typer.Option("--none", help="Remove the extension.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give students more time, before or after they hand in. It replaces any extension that they had."""
    from cuda_clinic.classroom.course import Course
    from cuda_clinic.classroom.grade import decisions
    from cuda_clinic.classroom.times import typed_time

    if sum((days + hours > 0, until is not None, none)) != 1:
        raise ClinicError("Say how long with --days and --hours, or with --until; or remove it with --none.")
    opened = Course(course)
    to = timedelta(days=days, hours=hours) if until is None else typed_time(until, timezone)
    done = decisions.extend(opened, opened.named(assignment), students, to)
    _show(done, _deadline_lines(done, timezone), as_json)


@app.command()
def accept(assignment: Assignment, students: Students, course: CourseFolder = Path(), as_json: AsJson = False) -> None:
    """Release scores that are held back for you to look at: clear the flag, and keep the attempt and its marks."""
    from cuda_clinic.classroom.course import Course
    from cuda_clinic.classroom.grade import decisions

    opened = Course(course)
    done = decisions.accept(opened, opened.named(assignment), students)
    lines = [f"{effect.student} was held back: {effect.previous_reason}" for effect in done.effects]
    _show(done, lines, as_json)


def _deadline_lines(done: "Decision", timezone: str | None) -> list[str]:
    from cuda_clinic.classroom.times import time_zone

    def both_ways(time: datetime) -> str:
        local = time.replace(tzinfo=UTC).astimezone(time_zone(timezone) if timezone else None)
        return f"{time:%Y-%m-%d %H:%M:%S} UTC" + (f" ({local:%Y-%m-%d %H:%M:%S %z})" if local.utcoffset() else "")

    head = f"{done.assignment} is due {both_ways(done.due)}." if done.due else f"{done.assignment} has no due date."
    return [head, *(f"  {student}: until {both_ways(time)}" for student, time in done.extensions.items())]


def _show(done: "Decision", lines: list[str], as_json: bool) -> None:
    from cuda_clinic.classroom.grade.summary import standing_text
    from cuda_clinic.display import safe

    if as_json:
        times = {student: f"{time.isoformat()}Z" for student, time in done.extensions.items()}
        print_json(dataclasses.asdict(done) | {"due": done.due and f"{done.due.isoformat()}Z", "extensions": times})
    else:
        for each in done.effects:
            before = standing_text(each.previous_standing, each.previous_score)
            why = f" {each.reason}" if each.standing == "held" else ""
            lines.append(f"{each.student}: {before} -> {standing_text(each.standing, each.score)}.{why}")
        for line in lines:
            out.print(safe.line(line, safe.TERMINAL_WIDTH))
    for warning in done.warnings:
        err.print(safe.line(f"warning: {warning}", safe.TERMINAL_WIDTH))
