"""Gradescope's results.json. Work that was not judged has no score, so that it cannot pass for a zero."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Visibility = Literal["visible", "after_due_date", "after_published"]

NOT_GRADED = "NOT GRADED YET"
NEEDS_A_PERSON = "needs-a-person"  # the tag by which instructors find such tests in an export
WRITTEN = "written-answer"  # every submission has these, so they must not bury the few that need a person
_OUTPUT_CHARACTERS = 20_000


@dataclass(frozen=True)
class Test:
    name: str
    points: float | None  # None until a person has looked
    max_points: float
    output: str
    tag: str = NEEDS_A_PERSON  # given only while it has no points


def results_json(tests: Sequence[Test], visibility: Visibility, notes: Sequence[str] = ()) -> str:
    """`notes` are about the files, and are always shown, so that a student can mend them in time."""
    waiting = [test for test in tests if test.points is None]
    lines = list(notes)
    if waiting:
        names = "; ".join(test.name for test in waiting)
        lines.insert(0, f"This score is not final. A person still has to mark: {names}.")
    results = {
        "score": sum(test.points or 0 for test in tests),
        "output": "\n".join(lines),
        "output_format": "text",
        "test_output_format": "text",
        "test_name_format": "text",
        "stdout_visibility": "hidden",
        "extra_data": {"needs_a_person": any(test.tag == NEEDS_A_PERSON for test in waiting)},
        "tests": [_entry(test, visibility) for test in tests],
    }
    return json.dumps(results, indent=1)


def _entry(test: Test, visibility: Visibility) -> dict[str, Any]:
    entry = {"name": test.name, "output": test.output[:_OUTPUT_CHARACTERS], "visibility": visibility}
    if test.points is None:
        return entry | {"name": f"{NOT_GRADED}: {test.name} (up to {test.max_points:g})", "tags": [test.tag]}
    status = "passed" if test.points == test.max_points else "failed"
    return entry | {"score": test.points, "max_score": test.max_points, "status": status}
