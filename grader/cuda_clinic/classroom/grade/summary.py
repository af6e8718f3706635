"""Say in plain lines what a run of the grader did."""

from collections import Counter

from cuda_clinic.classroom.grade.recorder import Row
from cuda_clinic.classroom.grade.run import Summary
from cuda_clinic.display import safe


def is_remarkable(row: Row) -> bool:
    """Whether the instructor should see this student's lines even in a large class."""
    news = row.action != "kept" and (row.notes or row.late_penalty)
    return bool(row.flags or row.changes or row.action == "withdrawn" or news)


def student_lines(row: Row, max_points: float) -> list[str]:
    def score(points: float | None) -> str:
        return "no score" if points is None else f"{points:g}/{max_points:g}"

    head = f"{row.student}: {score(row.points)}"
    if row.action == "withdrawn":
        head += ", as the submission is gone"
    if row.action != "graded" and row.previous_points != row.points:
        head += f" (was {score(row.previous_points)})"
    if row.late_penalty:
        head += f", less {row.late_penalty:g} for lateness"
    groups = (("changed", row.changes), ("flag", row.flags), ("note", row.notes))
    lines = [head, *(f"  {label}: {text}" for label, texts in groups for text in texts)]
    # File names and messages are the student's, and could hold a terminal's escape codes.
    return [safe.line(line, safe.TERMINAL_WIDTH) for line in lines]


def closing_lines(summary: Summary) -> list[str]:
    rows = summary.students
    actions: Counter[str] = Counter(row.action for row in rows)
    words = {"graded": "graded", "regraded": "regraded", "kept": "already up to date", "withdrawn": "withdrawn"}
    done = ", ".join(f"{actions[action]} {word}" for action, word in words.items() if actions[action])
    lines = [f"{summary.assignment}, on the {'GPU' if summary.backend == 'gpu' else 'emulator'}: {done}."]
    if actions["regraded"]:
        changed = sum(row.action == "regraded" and row.points != row.previous_points for row in rows)
        lines.append(f"Scores changed by the regrade: {changed}.")
    if scores := [row.points for row in rows if row.points is not None]:
        lines.append(f"Mean for the exercises: {sum(scores) / len(scores):.1f} of {summary.max_points:g}.")
    if flagged := sum(bool(row.flags) for row in rows):
        lines.append(f"Flagged for you to look at: {flagged}.")
    if unmarked := sum(bool(row.unmarked) for row in rows):
        lines.append(
            f"Students whose written answers await a mark in the formgrader: {unmarked}. Until then `clinic export` "
            "leaves their scores blank; `clinic export --automatic-only` gives the exercises alone."
        )
    if summary.machine_faults:
        lines.append(f"Left without a score by the machine: {summary.machine_faults}. Mend it and grade again.")
    return lines
