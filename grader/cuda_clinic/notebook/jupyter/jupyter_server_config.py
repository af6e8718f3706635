"""The server of `clinic start` runs this. It makes nbgrader's Validate button judge the cells that grading would."""

from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell
from nbgrader.preprocessors import ClearOutput, Execute
from nbgrader.server_extensions.validate_assignment import handlers
from nbgrader.validator import Validator
from traitlets import Integer, List


class ExecuteLesson(Execute):
    """Gives `check` the whole notebook first. Otherwise it would judge whichever copy of an answer ran last."""

    timeout = Integer(600).tag(config=True)  # a check has limits of its own, and can outlast nbgrader's 30 seconds

    def preprocess(self, nb: NotebookNode, resources: Any = None, *others: Any) -> Any:
        labels = [cell.metadata.get("nbgrader", {}).get("grade_id") for cell in nb.cells]
        cells = [
            {"kind": cell.cell_type, "source": cell.source, "gradeId": label}
            for cell, label in zip(nb.cells, labels, strict=True)
        ]
        nb.cells.insert(0, new_code_cell(f"import cuda_clinic.notebook.editor as _\n_.set_cells({cells!r})"))
        return super().preprocess(nb, resources, *others)


class LessonValidator(Validator):
    """Leaves out nbgrader's check of metadata, which ends in a traceback once a cell has been duplicated."""

    preprocessors = List([ClearOutput, ExecuteLesson])


handlers.Validator = LessonValidator  # nbgrader has no setting for the class, or for its preprocessors
