"""What nbgrader needs in order to release a lesson. A course's nbgrader_config.py calls `configure(c)`."""

from nbformat import NotebookNode
from nbgrader.converters import GenerateAssignment
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import ClearSolutions
from traitlets.config import Config

from cuda_clinic.authoring.regions import has_region, starter_of

ANSWER_FOLDERS = ("wrong", "right")
EQUIVALENTS_FILE = "mutants.toml"
UNRELEASED = (*ANSWER_FOLDERS, EQUIVALENTS_FILE)


class ClearToStarters(ClearSolutions):
    """Leaves an exercise's starter where nbgrader would leave a stub. Other cells are cleared as usual."""

    def _replace_solution_region(self, cell: NotebookNode, language: str) -> bool:
        if cell.cell_type != "code" or "%%exercise" not in cell.source:
            return super()._replace_solution_region(cell, language)
        found = has_region(cell.source)
        cell.source = starter_of(cell.source, self.code_stub[language])
        return found


def configure(config: Config) -> None:
    """Make `nbgrader generate_assignment` give the release that `clinic build` gives."""
    stock = GenerateAssignment.class_traits()["preprocessors"].default()
    config.GenerateAssignment.preprocessors = [ClearToStarters if step is ClearSolutions else step for step in stock]
    config.CourseDirectory.ignore = [*CourseDirectory.class_traits()["ignore"].default(), *UNRELEASED]
