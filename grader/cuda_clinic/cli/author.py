"""Commands for a lesson's author: new, build and verify."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cuda_clinic.cli.common import AsJson, On, err, out, print_json
from cuda_clinic.errors import ClinicError

if TYPE_CHECKING:
    from cuda_clinic.authoring.catalog import Catalog
    from cuda_clinic.authoring.verify import Options, Outcome

app = typer.Typer()

Lessons = Annotated[
    list[str] | None, typer.Argument(metavar="[LESSON]...", help="Folder names or numbers. Default: every lesson.")
]
CourseFolder = Annotated[
    Path | None,
    typer.Option("--course", metavar="DIR", help="Default: the course or checkout that the current folder is in."),
]


@app.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NN-slug", help="Such as 20-my-lesson.")], course: CourseFolder = None
) -> None:
    """Scaffold a working lesson."""
    from cuda_clinic.authoring.catalog import Catalog
    from cuda_clinic.authoring.scaffold import scaffold

    folder = scaffold(Catalog.find(course), name)
    out.print(f"Made {folder}\nEdit {name}.ipynb and exercises.py there.")
    out.print(f"Then prove it with `clinic verify {name}`, and release it with `clinic build {name}`.")


@app.command()
def build(
    lessons: Lessons = None,
    course: CourseFolder = None,
    check: Annotated[bool, typer.Option("--check", help="Write nothing; fail if a release is out of date.")] = False,
) -> None:
    """Generate the students' version of each lesson."""
    from cuda_clinic.authoring.build import orphans
    from cuda_clinic.authoring.catalog import Catalog

    catalog = Catalog.find(course)
    sound = [_build_one(catalog, folder, check) for folder in catalog.select(lessons or [])]
    stray = [] if lessons else orphans(catalog)
    for release in stray:
        out.print(f"{release.name}: released, but its source is gone. Delete {release}")
    if stray or not all(sound):
        raise typer.Exit(1)


def _build_one(catalog: "Catalog", folder: Path, check: bool) -> bool:
    from cuda_clinic.authoring.build import build as build_lesson

    built = build_lesson(catalog, folder, check)
    changed = ", ".join(built.changed)
    if built.mistakes:
        out.print("\n  ".join([f"{folder.name}: not released", *built.mistakes]))
    elif not changed:
        out.print(f"{folder.name}: up to date")
    elif check:
        out.print(f"{folder.name}: out of date ({changed}). Run `clinic build {folder.name}`")
    else:
        out.print(f"{folder.name}: updated {changed} in {catalog.releases / folder.name}")
    return not (built.mistakes or (check and changed))


@app.command()
def verify(
    lessons: Lessons = None,
    course: CourseFolder = None,
    on: On = None,
    as_json: AsJson = False,
    jobs: Annotated[int | None, typer.Option(min=1, help="Checks at once. Default: one a core, up to 8.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the exercises' inputs.")] = 0,
    record: Annotated[bool, typer.Option("--record", help="Save what the GPU shows for each demonstration.")] = False,
    sanitize: Annotated[bool, typer.Option("--sanitize", help="Run each solution under compute-sanitizer.")] = False,
) -> None:
    """Prove that demonstrations show their symptom, wrong answers fail for their reason, and right ones pass."""
    from cuda_clinic.authoring.catalog import Catalog
    from cuda_clinic.authoring.sanitizer import find_sanitizer
    from cuda_clinic.authoring.verify import Options
    from cuda_clinic.exercises import judging_backend

    catalog = Catalog.find(course)
    folders = catalog.select(lessons or [])
    options = Options(judging_backend(on), jobs or min(len(os.sched_getaffinity(0)), 8), seed, record, sanitize)
    if (record or sanitize) and options.on != "gpu":
        raise ClinicError(f"{'--record' if record else '--sanitize'} needs a GPU. Run it on one, with --on gpu.")
    if sanitize:
        find_sanitizer()

    reports = []
    for folder in folders:
        reports.append(_report(folder.name, _verify_one(catalog, folder, options)))
        (err if as_json else out).print(_report_text(reports[-1], options.on))
    passed = not any(report["mistakes"] for report in reports)
    if record:
        err.print("Recordings are released with their lesson, so run `clinic build` next.")
    if as_json:
        print_json({"backend": options.on, "seed": seed, "passed": passed, "lessons": reports})
    if not passed:
        raise typer.Exit(1)


def _verify_one(catalog: "Catalog", folder: Path, options: "Options") -> "list[Outcome]":
    from rich.progress import Progress

    from cuda_clinic.authoring.verify import verify as verify_lesson

    with Progress(console=err, transient=True, redirect_stdout=False, disable=not err.is_terminal) as bar:
        task = bar.add_task(folder.name, total=None)
        return verify_lesson(
            catalog, folder, options, lambda done, total: bar.update(task, completed=done, total=total)
        )


def _report(name: str, outcomes: "list[Outcome]") -> dict[str, Any]:
    mistakes = [{"subject": outcome.subject, "message": text} for outcome in outcomes for text in outcome.mistakes]
    return {"name": name, "checks": [outcome.subject for outcome in outcomes], "mistakes": mistakes}


def _report_text(report: dict[str, Any], backend: str) -> str:
    lines = [f"{mistake['subject']}: {mistake['message']}".replace("\n", "\n    ") for mistake in report["mistakes"]]
    if not lines:
        return f"{report['name']}: all {len(report['checks'])} checks hold on the {backend.replace('gpu', 'GPU')}"
    return "\n  ".join([f"{report['name']}: {len(lines)} {'mistake' if len(lines) == 1 else 'mistakes'}", *lines])
