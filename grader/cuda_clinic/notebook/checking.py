"""`check`, the test cell. nbgrader gives full marks to any test cell that does not raise, so only a pass returns."""

import io
import secrets
from contextlib import redirect_stderr

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import Exercise, LessonFolder, Verdict, judge, judging_backend
from cuda_clinic.findings import Backend
from cuda_clinic.notebook import kernel, results
from cuda_clinic.notebook.screen import footnote, has_front_end, notice, show, working
from cuda_clinic.notebook.work.startpage import update_progress


class AnswerFailed(ClinicError):
    """The answer is wrong."""


class AnswerMissing(ClinicError):
    """The answer's cell has not run in this kernel."""


class AnswerUnchecked(ClinicError):
    """Nothing was proved either way, so a person must look at the answer."""


def check(exercise_id: str) -> None:
    """Judge the answer that its `%%exercise` cell last ran, on fresh random inputs. Raises unless it passes."""
    # nbgrader scores any text on stderr as zero, even a NumPy warning from the lesson's own reference.
    with redirect_stderr(io.StringIO()):
        _check(exercise_id)


def _check(exercise_id: str) -> None:
    lesson = kernel.lesson()
    exercise = lesson.exercise(exercise_id)
    source = kernel.answers.get(exercise.id)
    if source is None:
        raise AnswerMissing(
            f"`{exercise.id}` has not been run since the kernel started, so there is nothing to check. "
            f"Run its cell, whose first line must be `%%exercise {exercise.id}`, and then this one."
        )
    with working() as slot:
        slot.wait(f"Checking {exercise.id} on fresh inputs…")
        verdict = judge(kernel.runner(), lesson, exercise, source, _backend(exercise), secrets.randbits(32))
        slot.finish(results.verdict_view(verdict, exercise.explanation))
    if verdict.status not in ("passed", "failed"):
        raise _unchecked(exercise, verdict.message)
    _record(lesson, verdict)
    if verdict.status == "failed":
        # `nbgrader validate` prints only the exception. A student has the reason on the page already.
        detail = "Edit its cell, run it, and check again." if has_front_end() else verdict.message
        raise AnswerFailed(f"`{exercise.id}` has not passed. {detail}")


def _backend(exercise: Exercise) -> Backend:
    try:
        return judging_backend(None)
    except ClinicError as error:
        raise _unchecked(exercise, str(error)) from error


def _unchecked(exercise: Exercise, reason: str) -> AnswerUnchecked:
    return AnswerUnchecked(f"`{exercise.id}` is unchecked: it has neither passed nor failed. {reason}")


def _record(lesson: LessonFolder, verdict: Verdict) -> None:
    """Trouble with the progress file is shown and not raised: it must never turn a pass into a failed cell."""
    work = kernel.work_folder()
    if work is None:
        return
    try:
        syllabus = update_progress(work, verdict.exercise, lambda attempts: attempts.after_check(verdict))
    except ClinicError as error:
        show(notice(f"Your progress was not saved. {error}"))
        return
    for note in syllabus.notes:
        show(notice(note))
    if verdict.status == "passed":
        tally = (
            f"Passed so far: {syllabus.tally([lesson])} in this lesson, "
            f"{syllabus.tally(syllabus.lessons)} in the course."
        )
        show(footnote(tally, kernel.start_page_link()))
