"""Enter a lesson's cells in the gradebook when it is released, also after work has come in."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from nbformat import NotebookNode
from nbgrader.api import Comment, Grade, MissingEntry, Notebook
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import SaveCells

from cuda_clinic.authoring.gradebooks import back_up
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.handout import text_of, wording
from cuda_clinic.classroom.history import Histories


class SaveLessonCells(SaveCells):
    """nbgrader's own stage refuses to add or remove a cell once there are submissions."""

    def preprocess(self, nb: NotebookNode, resources: dict[str, Any]) -> tuple[NotebookNode, dict[str, Any]]:
        self.is_lesson = Path(resources.get("metadata", {}).get("path", ""), "exercises.py").is_file()
        return super().preprocess(nb, resources)

    def _create_notebook(self, nb: NotebookNode) -> None:
        if not self.is_lesson:
            return super()._create_notebook(nb)
        directory = CourseDirectory(config=self.config)
        histories = Histories(self.gradebook.db, self.gradebook.find_assignment(self.assignment_id).id)
        with suppress(MissingEntry):
            notebook = self.gradebook.find_notebook(self.notebook_id, self.assignment_id)
            if notebook.submissions:
                with Course(directory.root, self.config).lock():
                    back_up(self.db_url)
                    self._change_cells(notebook, histories)
        cells = list(nb.cells)
        folder = directory.format_path(directory.release_directory, ".", self.assignment_id)
        with suppress(OSError, ValueError, KeyError):  # the release that is about to be replaced
            cells += json.loads(Path(folder, f"{self.notebook_id}.ipynb").read_bytes())["cells"]
        histories.remember_release({wording(text_of(cell)) for cell in cells})
        self.gradebook.db.commit()
        super()._create_notebook(nb)

    def _change_cells(self, notebook: Notebook, histories: Histories) -> None:
        """Marks on the cells that stay are kept. Grading gives each student the rows for a new cell."""
        db = self.gradebook.db
        kinds = ("grade", "task", "solution", "source")
        for kind in kinds:
            new = getattr(self, f"new_{kind}_cells")
            for cell in getattr(notebook, f"{kind}_cells"):
                grades = db.query(Grade).filter(Grade.cell_id == cell.id)
                if cell.name not in new:
                    for grade in grades.all():
                        history = histories.read(grade.student.id)
                        history.removed[cell.name] = grade.score
                        histories.write(grade.student.id, history)
                    grades.delete()
                    db.query(Comment).filter(Comment.cell_id == cell.id).delete()
                    db.delete(cell)
                elif kind in ("grade", "task") and cell.max_score != new[cell.name]["max_score"]:
                    grades.filter(Grade.manual_score.is_not(None)).update({"needs_manual_grade": True})
        db.commit()
        for kind in kinds:
            store = getattr(self.gradebook, f"update_or_create_{kind}_cell")
            for name, details in getattr(self, f"new_{kind}_cells").items():
                store(name, self.notebook_id, self.assignment_id, **details)
