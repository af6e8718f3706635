"""Finding a student's file, answers and written answers."""

import pytest
from nbconvert import PythonExporter

from cuda_clinic.classroom.grade.submission import read_submission
from cuda_clinic.classroom.handout import Handout
from cuda_clinic.exercises import Exercise, load_lesson
from tests.classroom.planted import FILE, NAME, RIGHT, WRITTEN, Work, answer, hand_in

OTHER = answer("double", "if (i < n) y[i] = x[i] + x[i];")


def read(course):
    lesson = load_lesson(course.folder("source", NAME))
    return read_submission(course.folder("submitted", NAME, "ada"), lesson, Handout.load(course, lesson))


def code(answers):
    return {name: text.strip().partition("\n")[2] for name, text in answers.items()}


@pytest.mark.parametrize(
    "submit",
    [
        pytest.param(lambda work: work.submit("ada", "final FINAL.ipynb"), id="renamed"),
        pytest.param(lambda work: work.submit("ada", f"{FILE}.txt"), id="other-suffix"),
        pytest.param(lambda work: work.submit("ada", "homework"), id="no-suffix"),
        pytest.param(lambda work: work.submit("ada", f"lab/{FILE}"), id="subfolder"),
        pytest.param(lambda work: work.submit("ada", encoding="utf-8-sig"), id="bom"),
        pytest.param(lambda work: work.submit("ada", encoding="utf-16"), id="utf-16"),
        pytest.param(lambda work: work.submit("ada", newline="\r\n"), id="crlf"),
        pytest.param(lambda work: work.strip().submit("ada"), id="stripped"),
        pytest.param(lambda work: work.reverse().submit("ada"), id="reordered"),
        pytest.param(lambda work: work.duplicate("double").submit("ada"), id="duplicated"),
        pytest.param(lambda work: work.delete("check-double").submit("ada"), id="deleted-test"),
        pytest.param(lambda work: work.export("ada", PythonExporter(), ".py"), id="script"),
    ],
)
def test_answers_are_recovered(course, submit):
    submit(Work(course))
    submission = read(course)
    assert code(submission.answers) == code(RIGHT)
    assert not submission.flags


def test_the_last_of_two_answers_counts_and_is_reported(course):
    Work(course).duplicate("double", source=OTHER).submit("ada")
    submission = read(course)
    assert submission.answers["double"] == OTHER
    assert any("double" in note for note in submission.notes)


def test_a_worked_copy_beats_the_untouched_handout(course):
    Work(course, {}).submit("ada")
    Work(course).submit("ada", "copy.ipynb")
    hand_in(course, "ada", "photo.png", b"\x89PNG\0\0")
    submission = read(course)
    assert (submission.file, submission.flags) == ("copy.ipynb", ())
    assert "copy.ipynb" in submission.notes[0]


def test_rival_files_are_flagged(course):
    Work(course).submit("ada")
    Work(course, {"double": OTHER}).submit("ada", "copy.ipynb")
    submission = read(course)
    assert submission.file == FILE
    assert submission.flags == (f"copy.ipynb holds other answers than {FILE}, which was graded.",)


def test_an_untouched_copy_does_not_stand_in_for_a_damaged_file(course):
    Work(course, {}).submit("ada")
    hand_in(course, "ada", "mine.ipynb", b'{"cells": [')
    submission = read(course)
    assert not submission.file
    assert "mine.ipynb" in submission.flags[0]
    assert submission.flags[1] == f"{FILE} holds only the starters."


@pytest.mark.parametrize("content", [b"", b"[]", b"%PDF-1.7\0\xff", b'{"cells": [], "nbformat": 4}', b"[" * 100_000])
def test_an_unreadable_file_is_flagged_by_name(course, content):
    hand_in(course, "ada", FILE, content)
    submission = read(course)
    assert not submission.file
    assert FILE in submission.flags[0]
    assert str(course.root) not in submission.flags[0]


def test_a_link_to_the_solution_is_not_followed(course):
    folder = hand_in(course, "ada", "timestamp.txt", b"2026-01-01 00:00:00 UTC")
    (folder / FILE).symlink_to(course.folder("source", NAME) / FILE)
    assert read(course).flags == ("The submission holds no notebook.",)


def test_a_timestamps_offset_is_in_hours(course):
    hand_in(course, "ada", "timestamp.txt", b"2027-03-01 13:00:00 +0200")
    assert str(read(course).timestamp) == "2027-03-01 11:00:00"


def test_a_bad_timestamp_is_flagged_and_costs_no_answers(course):
    Work(course).submit("ada")
    hand_in(course, "ada", "timestamp.txt", b"last Tuesday-ish")
    submission = read(course)
    assert submission.answers == RIGHT
    assert "timestamp.txt" in submission.flags[0]


@pytest.mark.parametrize(
    ("text", "change", "expected"),
    [
        pytest.param("Mine.", lambda work: work, "Mine.", id="in-place"),
        pytest.param("Mine.", Work.strip, "Mine.", id="stripped"),
        pytest.param("Mine.", Work.reverse, "Mine.", id="moved"),
        pytest.param("Mine.", lambda work: work.duplicate(WRITTEN), "Mine.", id="duplicated"),
        pytest.param("Mine.", lambda work: work.insert(WRITTEN, "md", "More.").strip(), "Mine.\n\nMore.", id="split"),
        pytest.param(None, lambda work: work.insert(WRITTEN, "md", "Below."), "Below.", id="in-a-new-cell"),
        pytest.param(None, lambda work: work, "", id="blank"),
        pytest.param(None, Work.strip, "", id="blank-and-stripped"),
        pytest.param(None, lambda work: work.insert(WRITTEN, "code", "# Below."), None, id="in-a-code-cell"),
        pytest.param(None, lambda work: work.delete(WRITTEN), None, id="deleted"),
        pytest.param(None, lambda work: work.insert("double", "md", "Elsewhere."), None, id="elsewhere"),
    ],
)
def test_written_answer(course, text, change, expected):
    change(Work(course, RIGHT | ({WRITTEN: text} if text else {}))).submit("ada")
    assert read(course).written.get(WRITTEN) == expected


def test_a_scripts_written_answer_is_never_taken_for_blank(course):
    Work(course, RIGHT | {WRITTEN: "Mine."}).export("ada", PythonExporter(), ".py")
    assert "Mine." in read(course).written.get(WRITTEN, "Mine.")


def test_a_comment_does_not_make_the_handout_a_worked_copy(course):
    handout = Work(course, {})
    handout.cell("double")["source"].append("\n# Ada")
    handout.submit("ada")
    Work(course, {"double": RIGHT["double"]}).submit("ada", "copy.ipynb")
    submission = read(course)
    assert (submission.file, submission.flags) == ("copy.ipynb", ())


def test_a_damaged_notebook_beside_the_graded_one_is_flagged_and_another_lessons_is_not(course):
    Work(course).submit("ada")
    hand_in(course, "ada", "other.ipynb", b'{"cells": []}')
    hand_in(course, "ada", "final.ipynb", b'{"cells": [')
    assert ["final.ipynb is damaged" in flag for flag in read(course).flags] == [True]


@pytest.mark.parametrize("name", ["essay.pdf", "copy.ipynb"])
def test_a_written_answer_that_may_be_in_another_file_is_not_taken_for_blank(course, name):
    Work(course).submit("ada")
    if name == "essay.pdf":
        hand_in(course, "ada", name, b"%PDF-1.7")
    else:
        Work(course, RIGHT | {WRITTEN: "Mine."}).submit("ada", name)
    submission = read(course)
    assert (submission.file, submission.written) == (FILE, {})
    assert name in submission.notes[0]


def test_cpp_files_supply_answers_even_under_a_released_name(course, monkeypatch):
    lesson = load_lesson(course.folder("source", NAME))
    monkeypatch.setattr(Exercise, "language", "cpp")
    programs = {name: f"// %%exercise {name}\nint main() {{ return 0; }}\n" for name in RIGHT}
    for name in ("double.cu", "demo.cu"):
        (course.folder("release", NAME) / name).write_text(programs["double"].replace("0", "1"))
    folder = Work(course, {WRITTEN: "Mine."}).submit("ada")
    hand_in(course, "ada", "demo.cu", (course.folder("release", NAME) / "demo.cu").read_bytes())
    for name, text in programs.items():
        hand_in(course, "ada", f"{name}.cu", text.encode())
    for written in ({WRITTEN: "Mine."}, {}):
        submission = read_submission(folder, lesson, Handout.load(course, lesson))
        assert (submission.answers, submission.written, submission.flags) == (programs, written, ())
        (folder / FILE).unlink(missing_ok=True)
