"""Stages of `nbgrader generate_feedback` that keep its scores true."""

from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell
from nbgrader.api import Gradebook
from nbgrader.preprocessors import AssignLatePenalties, GetGrades
from traitlets import List


class RefreshLatePenalty(AssignLatePenalties):
    """Marks and extensions that were entered since grading change the penalty."""

    # The HTML exporter sets this on every stage, and warns about one that does not take it.
    display_data_priority: List[str] = List().tag(config=True)


class GetKnownGrades(GetGrades):
    """A cell that has no score yet shows none, and its points are left out of the total."""

    def preprocess(self, nb: NotebookNode, resources: dict[str, Any]) -> tuple[NotebookNode, dict[str, Any]]:
        nb, resources = super().preprocess(nb, resources)
        about = resources["nbgrader"]
        with Gradebook(about["db_url"]) as gradebook:
            grades = gradebook.find_submission_notebook(about["notebook"], about["assignment"], about["student"]).grades
            unmarked = {
                one.name: one.max_score for one in grades if one.auto_score is None and one.manual_score is None
            }
        if not unmarked:
            return nb, resources
        for cell in nb.cells:
            if cell.metadata.get("nbgrader", {}).get("grade_id") in unmarked:
                cell.metadata.nbgrader.update(grade=False, task=False)
        points = sum(unmarked.values())
        about["max_score"] -= points
        names = ", ".join(f"`{name}`" for name in sorted(unmarked))
        notice = f"**Not marked yet:** {names}. The score above leaves out this part, which is worth {points:g}."
        nb.cells.insert(0, new_markdown_cell(notice))
        return nb, resources
