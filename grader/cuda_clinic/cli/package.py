"""`clinic package`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cuda_clinic.cli.common import AsJson, Assignment, out, print_json
from cuda_clinic.errors import ClinicError

if TYPE_CHECKING:
    from cuda_clinic.authoring.catalog import Catalog

app = typer.Typer()


class Platform(StrEnum):
    colab = "colab"
    gradescope = "gradescope"


class Shown(StrEnum):
    visible = "visible"
    after_due_date = "after_due_date"
    after_published = "after_published"


@app.command()
def package(
    assignment: Assignment,
    platform: Annotated[Platform, typer.Option("--for", help="A notebook for Colab, or a zip for Gradescope.")],
    output: Annotated[Path | None, typer.Option(metavar="PATH", help="The file to write, or its folder.")] = None,
    install_from: Annotated[
        str | None, typer.Option(metavar="WHEEL|URL", help="The CUDA Clinic to install. Default: this copy.")
    ] = None,
    course: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: the course that you are in, or the bundled one.")
    ] = None,
    visibility: Annotated[Shown, typer.Option(help="Gradescope: when students see the tests.")] = Shown.visible,
    minutes: Annotated[int, typer.Option(min=2, help="Gradescope: the time limit that is set there.")] = 10,
    memory: Annotated[int, typer.Option(min=768, metavar="MB", help="Gradescope: the memory that is set there.")] = 768,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is already there.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write an assignment as one notebook for Colab, or as an autograder for Gradescope."""
    from cuda_clinic.authoring.build import draft
    from cuda_clinic.files import write_atomically
    from cuda_clinic.packaging.colab import colab_notebook
    from cuda_clinic.packaging.gradescope import gradescope_zip

    catalog = _catalog(course)
    (folder,) = catalog.select([assignment])
    path = output or Path()
    default = Path(folder.name + (".ipynb" if platform is Platform.colab else "-gradescope.zip"))
    if path.is_dir():
        path /= default
    if path.suffix.lower() != default.suffix:  # the zip's solutions must not take the place of the students' notebook
        raise ClinicError(f"{path} is no folder, and does not end in {default.suffix}. Name another with --output.")
    if any(path.resolve().is_relative_to(place.resolve()) for place in (catalog.sources, catalog.releases)):
        raise ClinicError(f"{path} is among the course's lessons. Name another place with --output.")
    if path.exists() and not force:
        raise ClinicError(f"{path} already exists. Name another file with --output, or replace it with --force.")
    release = draft(catalog, folder)
    if release.source is None:
        raise ClinicError("\n  ".join([f"{folder.name} cannot be released:", *release.mistakes]))
    lesson = release.source.lesson
    if platform is Platform.colab:
        content = colab_notebook(lesson, release.files, install_from)
        advice = "On Colab, choose File > Upload notebook, and run its first cell."
    else:
        content = gradescope_zip(lesson, release.files, install_from, visibility.value, minutes, memory)
        advice = "Upload it under Configure Autograder. It holds the solutions, so keep it from students."
    write_atomically(path, content)
    if as_json:
        print_json({"assignment": folder.name, "for": platform.value, "output": str(path)})
    else:
        out.print(f"Wrote {path}. {advice}")


def _catalog(course: Path | None) -> "Catalog":
    from cuda_clinic.authoring.catalog import Catalog
    from cuda_clinic.authoring.settings import CONFIG_FILE
    from cuda_clinic.exercises import bundled

    try:
        return Catalog.find(course)
    except ClinicError:
        if course or any((folder / CONFIG_FILE).exists() for folder in (Path.cwd(), *Path.cwd().parents)):
            raise
        return Catalog.find(bundled("solutions").parent)
