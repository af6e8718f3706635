"""Downloads, rosters and marks that do not belong together."""

import json
import os
import shutil
import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC, datetime

import pytest

from cuda_clinic.classroom.collect import collect
from cuda_clinic.errors import ClinicError
from tests.classroom.downloads import download, mark, set_due, table
from tests.classroom.planted import FILE, NAME, RIGHT, WRITTEN
from tests.classroom.term import zipped
from tests.classroom.test_platforms import (
    CANVAS_GROUPS,
    CANVAS_SHEET,
    HALF,
    NO_GRADES,
    from_moodle,
    moodle_groups,
    reasons,
    sheet,
)

OTHER_LESSON = json.dumps({"cells": [{"cell_type": "code", "source": "%%exercise overwrite-copy\npass"}]})
NOT_SUBMITTED = sheet(status="No submission").replace('"Monday, 1 March 2027, 8:30 AM"', "-")


def test_extra_credit_is_about_one_answer_like_any_mark(term):
    def hand_in(texts, **options):
        term.collect({"al.ipynb": term.notebook(texts)}, **options)
        return term.grade_text(force=True)

    hand_in(RIGHT)
    mark(term.course, "al", "check-triple", None, extra=1)
    hand_in(RIGHT)
    assert term.scores() == {"al": 6}
    assert "after check-triple was marked" in hand_in(HALF)
    assert term.scores() == {"al": None}
    hand_in(RIGHT, replace=True)
    assert term.scores() == {"al": 6}
    hand_in(HALF, replace=True)
    term.clinic("accept", "al")
    hand_in(HALF)
    assert term.scores() == {"al": 3}


def test_extra_credit_alone_does_not_mark_a_written_answer(term):
    term.collect({"al.ipynb": term.notebook(written="One.")})
    term.grade()
    mark(term.course, "al", WRITTEN, None, extra=1)
    term.clinic("accept", "al")
    (row,) = term.grade(force=True).students
    assert (row.standing, row.unmarked, row.changes) == ("unmarked", (WRITTEN,), ())


def test_a_roster_without_groups_leaves_the_groups_as_they_are(term):
    files = {f"team_3_1002_5550_{FILE}": term.notebook()}
    term.collect(files, CANVAS_GROUPS)
    term.grade()
    assert term.collect(files, CANVAS_SHEET).absent == ["ap"]
    assert term.scores() == {"ap": None, "br": 5, "cl": 5}


@pytest.mark.parametrize("names", [("part-1.ipynb", "part-2.ipynb"), (f"{NAME} (1).ipynb", FILE), (FILE, FILE)])
def test_files_with_like_names_in_one_canvas_download_are_one_attempt(term, names):
    term.collect({f"al_1_10_{names[0]}": term.notebook(), f"al_1_11_{names[1]}": term.notebook({})})
    term.grade()
    assert term.scores() == {"al-1": 5}


def test_a_first_attempt_that_the_worksheet_does_not_know_is_not_taken_for_punctual(term):
    set_due(term.course)
    for _ in range(2):
        assert "fresh roster" in reasons(term.collect(from_moodle(term.notebook()), NOT_SUBMITTED, timezone="UTC"))
        term.grade()
        assert term.scores() == {"al@x.edu": None}
    term.collect(from_moodle(term.notebook()), sheet("8:30 PM"), timezone="UTC")
    term.grade()
    assert term.scores() == {"al@x.edu": 0}


def test_work_that_only_one_of_the_worksheet_and_the_zip_has_is_named(term):
    bo = 'Participant 2,Bo Roe,bo@x.edu,Submitted for grading,,6.00,Yes,"Monday, 1 March 2027, 9:00 AM",,-\n'
    done = term.collect(from_moodle(term.notebook()), sheet() + bo, timezone="UTC")
    assert done.warnings[0].startswith("bo@x.edu: The platform lists a submission, but none was collected.")
    term.grade()
    filled, done = term.fill(NOT_SUBMITTED + bo)
    assert "none was collected" in done.students[1].reason
    assert (",5," in filled, "al@x.edu: the file lists no submission" in done.warnings[0]) == (True, True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("work.zip", zipped({"lab/a.ipynb": OTHER_LESSON}), "another lesson.*overwrite-copy"),
        ("essay.pdf", "%PDF", "3 of 3"),
        ("statistics.ipynb", '{"cells": []}', "3 of 3"),
    ],
    ids=["zipped", "essays", "other notebooks"],
)
def test_another_assignments_download_displaces_nothing(term, name, content, message):
    work = term.notebook()
    term.collect({f"al_1_10_{FILE}": work, "bo_2_11_mine.zip": zipped({FILE: work}), "cy_3_12_mine.ipynb": work})
    term.grade()
    with pytest.raises(ClinicError, match=f"{message}.*Nothing was collected"):
        term.collect({f"{who}_{name}": content for who in ("al_1_20", "bo_2_21", "cy_3_22", "di_4_23")})
    assert term.scores() == {"al-1": 5, "bo-2": 5, "cy-3": 5}


def test_the_right_download_can_follow_a_wrong_one_that_came_first(term):
    term.collect({"bo_2_20_essay.pdf": "%PDF"})
    assert "--replace" in reasons(term.collect({f"bo_2_10_{FILE}": term.notebook()}))
    term.collect({"Al Poe_51_assignsubmission_file/essay.pdf": "%PDF"}, sheet().replace("pant 1", "pant 51"))
    assert "--replace" in reasons(term.collect(from_moodle(term.notebook()), sheet()))
    term.collect(from_moodle(term.notebook()), sheet(), replace=True)
    term.grade()
    assert term.fill(sheet())[0] == sheet(grade=5)


def test_a_due_date_without_a_penalty_is_pointed_out(term):
    assert "penalty_method" not in term.clinic("due", "2027-03-31 23:59 UTC")
    with open(term.root / "nbgrader_config.py", "a") as config:
        config.write("c.LateSubmissionPlugin.penalty_method = 'none'\n")
    assert "penalty_method" in term.clinic("due", "2027-03-31 23:59 UTC")


def test_work_without_a_time_is_pointed_out_when_the_due_date_comes_later(term):
    term.collect(from_moodle(term.notebook()), sheet())
    term.grade()
    for command in (("due", "2027-01-31 23:59 UTC"), ("export",), ("feedback",)):
        assert "count as on time, and there are 1." in term.clinic(*command)
    term.collect(from_moodle(term.notebook()), sheet(), timezone="UTC")
    assert "on time" not in term.clinic("export")


@pytest.mark.parametrize("kind", ["code", "prose"])
def test_marks_end_when_the_notebook_beside_the_graded_one_is_replaced(term, kind):
    for version in ("one", "two"):
        code = {"double": f"{RIGHT['double']}\n{version} = 1"} if kind == "code" else HALF
        final = term.notebook(code, version if kind == "prose" else "Draft.")
        term.collect({f"al/{FILE}": term.notebook(HALF, "Draft."), "al/final.ipynb": final})
        assert f"final.ipynb {'holds other' if kind == 'code' else 'has another written'} answer" in term.grade_text()
        assert term.scores() == {"al": None}
        for cell in ("check-double", "check-triple", WRITTEN):
            term.mark("al", cell, 1)
        assert term.scores() == {"al": 3}


def test_a_gradebook_with_one_damaged_page_does_not_become_the_latest_backup(term):
    term.collect({"al.ipynb": term.notebook()})
    term.grade()
    path = term.root / "gradebook.db"
    with closing(sqlite3.connect(path)) as db:
        query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'grade'"
        page, size = db.execute(query).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    for command in (term.scores, term.grade):
        with pytest.raises(ClinicError, match="latest backup") as refusal:
            command()
    shutil.copy(str(refusal.value).partition("latest backup, ")[2].partition(", to")[0], path)
    assert term.scores() == {"al": 5}


@pytest.mark.parametrize("name", ["Gr\ufffdne", "\ufffd\ufffd\ufffd 1", "Team Roe", "A"])
def test_a_group_that_the_worksheet_does_not_name_is_not_the_participant_with_its_number(term, name):
    done = term.collect(from_moodle(term.notebook(), f"{name}_2"), NO_GRADES)
    assert (done.students, "--zip-encoding" in reasons(done)) == ([], "\ufffd" in name)


def test_a_change_of_group_is_announced(term):
    assert reasons(term.collect(moodle_groups(term), NO_GRADES)) == ""
    moved = NO_GRADES.replace("cy@x.edu,Submitted,Team 1", "cy@x.edu,Submitted,Team 2")
    (problem,) = term.collect(moodle_groups(term), moved).problems
    assert (problem.student, problem.reason.startswith("moved to group-team-2")) == ("cy@x.edu", True)


def test_files_that_look_older_are_left_to_a_person_if_the_worksheet_has_a_later_time(term):
    term.collect(from_moodle(term.notebook()), sheet())
    term.grade()
    for worksheet, outcome, score in ((sheet(), "older", 5), (sheet("9:30 AM"), "undecided", None)):
        earlier = {zipfile.ZipInfo(name): text for name, text in from_moodle(term.notebook(HALF)).items()}
        assert term.collect(earlier, worksheet).students[0].outcome == outcome
        assert term.scores() == {"al@x.edu": score}


def test_a_zip_that_was_saved_before_the_listed_submission_gives_no_score(term):
    source = download(term.course, from_moodle(term.notebook()))
    roster = table(term.course, sheet().replace("2027", "2021"))
    for minute, score in ((29, None), (29, None), (31, 5)):
        saved = datetime(2021, 3, 1, 8, minute, tzinfo=UTC).timestamp()
        os.utime(source, (saved, saved))
        said = reasons(collect(term.course, NAME, source, roster, timezone="UTC"))
        term.grade()
        assert (term.scores(), "after the zip was saved" in said) == ({"al@x.edu": score}, score is None)
