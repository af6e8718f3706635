"""From the gradebook to a grade file, and to the report."""

import csv
import json
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from cuda_clinic.classroom.collect import collect, sources
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.export import export
from cuda_clinic.classroom.export.report import write_report
from cuda_clinic.cli.exchange import app
from cuda_clinic.errors import ClinicError
from tests.classroom.downloads import DUE, download, folder, mark, plant, set_due, table
from tests.classroom.planted import FILE, NAME, WRITTEN, hand_in

CANVAS = (
    'Student,ID,SIS Login ID,Section,"Quiz, part 1 (7)",20-planted (8),Current Score\r\n'
    "    Points Possible,,,,4.50,6.00,(read only)\r\n"
    '"Poe, Al",1,ap,"A",4.50,{},90\r\n'
    '"Poe, Al",2,ap2,"A",,{},\r\n'
    '"Müller, Zoë",3,zm,"A",EX,,\r\n'
)
GERMAN = (
    'ID;"Vollständiger Name";E-Mail-Adresse;Status;Bewertung;Bestwertung;"Zuletzt geändert (Bewertung)"\n'
    'Teilnehmer/in2;"Al Poe";b@example.edu;"Abgegeben";{};12,00;-\n'
    'Teilnehmer/in1;"Al Poe";a@example.edu;"Abgegeben";{};12,00;-\n'
)


def two_students(course, naming):
    """Two of one name, with 5 and 2.5 points."""
    done = collect(course, NAME, download(course, {naming.format(key): "work" for key in (1, 2)}))
    first, second = (each.student for each in done.students)
    plant(course, first)
    plant(course, second, ("passed", "failed"), written="Because.")
    mark(course, second, WRITTEN, 0.5)
    return course


@pytest.fixture
def canvas(course):
    return two_students(course, "poeal_{}_9_w.ipynb")


@pytest.fixture
def moodle(course):
    return two_students(course, "Al Poe_{}_assignsubmission_file/w.ipynb")


def fill(course, text, encoding="utf-8", **options):
    done = export(course, NAME, course.root / "out.csv", table(course, text, encoding), **options)
    return (course.root / "out.csv").read_bytes().decode(encoding), done


def plain(course, **options):
    export(course, NAME, course.root / "out.csv", **options)
    with open(course.root / "out.csv", encoding="utf-8-sig", newline="") as file:
        return {row["student_id"]: row for row in csv.DictReader(file)}


def scores(course, **options):
    return {student: row["score"] for student, row in plain(course, **options).items()}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_only_the_grades_of_a_canvas_file_change(canvas, encoding):
    text, done = fill(canvas, CANVAS.format("", ""), encoding)
    assert text == CANVAS.format(5, 2.5)
    assert [(line.student, line.score) for line in done.students] == [("poeal-1", 5), ("poeal-2", 2.5), ("zm", None)]


def test_grades_already_in_the_file(canvas):
    text, done = fill(canvas, CANVAS.format("EX", "2.00"))
    assert text == CANVAS.format("EX", 2.5)
    assert done.warnings[0] == "poeal-2: 2.5 replaces the file's 2.00."


def test_the_column_is_found_by_name_or_title_and_never_guessed(canvas):
    for title in ("Week 3: 20 Planted (8)", "Planted (8)"):
        assert fill(canvas, CANVAS.format("", "").replace("20-planted (8)", title))[1].column == title
    other = CANVAS.replace("20-planted (8)", "120-planted (8)")
    with pytest.raises(ClinicError, match=r"--column: .*'120-planted \(8\)'"):
        fill(canvas, other.format("", ""))
    assert fill(canvas, other.format("", ""), column="120-planted")[0] == other.format(5, 2.5)
    assert fill(canvas, "Student,ID,Section\nAl,1,A\n")[0] == f"Student,ID,Section,{NAME}\nAl,1,A,5\n"


@pytest.mark.parametrize("grade", ["Bewertung", "Arvosana"])
def test_another_maximum_is_converted_only_when_asked(moodle, grade):
    sheet = GERMAN.replace(";Bewertung;", f";{grade};")
    with pytest.raises(ClinicError, match=r"out of 6, but .* out of 12"):
        fill(moodle, sheet.format("", ""))
    assert fill(moodle, sheet.format("", ""), scale=True)[0] == sheet.format(5, 10)
    assert fill(moodle, sheet.format("", ""), scale=False)[0] == sheet.format("2,5", 5)


def test_a_worksheet_that_does_not_fit_is_not_filled(moodle):
    blank = GERMAN.format("", "")
    with pytest.raises(ClinicError, match="not a plain number"):
        fill(moodle, blank.replace("12,00", "bestanden"))
    with pytest.raises(ClinicError, match="No row"):
        fill(moodle, blank.replace("/in", "/in7"), scale=True)
    _, done = fill(moodle, blank.replace('2;"Al Poe"', '2;"Cy Low"').replace("in1", "in9"), scale=True)
    assert [line.score for line in done.students] == [None] * 3
    assert "another name" in done.students[0].reason
    assert "no row" in done.students[2].reason


def test_names_stay_text(course):
    roster = 'id,last name,first name,20-planted\nal,"=1+1","@Al, ""Jr""",\n'
    collect(course, NAME, folder(course, {"al.ipynb": "a"}), table(course, roster))
    plant(course, "al")
    row = plain(course)["al"]
    assert (row["last_name"], row["first_name"], row["score"]) == ("'=1+1", '\'@Al, "Jr"', "5")
    assert fill(course, roster)[0].splitlines()[1] == 'al,\'=1+1,"\'@Al, ""Jr""",5'


def test_work_in_doubt_stays_blank_until_a_person_settles_it(course):
    plant(course, "zero", ("failed", "missing"))
    plant(course, "unchecked", ("passed", "unchecked"))
    plant(course, "unreadable", (), flags=("It is not a notebook.",))
    plant(course, "flagged", flags=("Two files differ.",))
    plant(course, "unmarked", written="Because.")
    plant(course, "stale")
    folder(course, {f"stale/{NAME}/{FILE}": "new", f"ungraded/{NAME}/{FILE}": "a"}, course.root / "submitted")
    rows = plain(course)
    assert {student: row["score"] for student, row in rows.items() if not row["note"]} == {"zero": "0"}
    assert [student for student, row in rows.items() if row["score"]] == ["zero"]
    automatic = {student: row["automatic_score"] for student, row in rows.items() if row["automatic_score"]}
    assert (automatic, rows["zero"]["automatic_max"]) == ({"zero": "0", "flagged": "5", "unmarked": "5"}, "5")
    assert {student for student, score in scores(course, automatic_only=True).items() if score} == {"zero", "unmarked"}

    mark(course, "unchecked", "check-triple", 2)
    for cell in ("check-double", "check-triple", WRITTEN):
        mark(course, "unreadable", cell, 1)
        mark(course, "stale", cell, 1)
    mark(course, "unmarked", WRITTEN, 1, extra=1)
    with course.gradebook() as gradebook:
        gradebook.find_submission_notebook(NAME, NAME, "flagged").flagged = False
        gradebook.db.commit()
    settled = {"zero": "0", "unchecked": "4", "unreadable": "3", "flagged": "5", "unmarked": "7"}
    assert scores(course) == settled | {"stale": "", "ungraded": ""}


def test_a_mark_for_an_earlier_answer_is_not_exported(course):
    plant(course, "al", written="First.")
    mark(course, "al", WRITTEN, 1)
    hand_in(course, "al", FILE, b"resubmitted")
    plant(course, "al", written="Second.")
    assert (scores(course), scores(course, automatic_only=True)) == ({"al": ""}, {"al": "5"})


def test_an_earlier_attempts_score_does_not_stand_in_for_a_refused_one(canvas, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 5)
    collect(canvas, NAME, download(canvas, {"poeal_1_10_w.ipynb": "too large"}))
    assert scores(canvas) == {"poeal-1": "", "poeal-2": "2.5"}


def test_the_late_penalty_follows_later_marks_and_extensions(course):
    with open(course.root / "nbgrader_config.py", "a") as config:
        config.write("\nc.LateSubmissionPlugin.penalty_method = 'zero'\n")
    course = Course(course.root)
    set_due(course)
    plant(course, "al", written="Because.", timestamp=DUE + timedelta(hours=1))
    mark(course, "al", WRITTEN, 1)
    row = plain(course)["al"]
    assert [row[name] for name in ("score", "raw_score", "late_penalty", "late")] == ["0", "6", "6", "yes"]
    assert plain(course, automatic_only=True)["al"]["late_penalty"] == "5"
    with course.gradebook() as gradebook:
        gradebook.grant_extension(NAME, "al", days=1)
    assert scores(course) == {"al": "6"}


def test_a_late_mark_from_before_the_due_date_was_set_is_not_passed_over(course):
    source = download(course, {"poeal_LATE_1_9_w.ipynb": "a"})
    collect(course, NAME, source)
    plant(course, "poeal-1")
    assert scores(course) == {"poeal-1": "5"}
    set_due(course)
    row = plain(course)["poeal-1"]
    assert (row["score"], "Collect the zip again" in row["note"]) == ("", True)
    collect(course, NAME, source)
    plant(course, "poeal-1", timestamp=DUE + timedelta(seconds=1))
    assert scores(course) == {"poeal-1": "5"}


def test_the_report(course):
    hostile = "<script>alert(1)<script>"
    roster = table(course, f"id,name\nal,{hostile}\nbo,Bo\ncy,Cy\ndi,Di\ned,Ed\n")
    collect(
        course, NAME, folder(course, {f"{name}.ipynb": "" for name in ("al", "bo", "cy", "di", hostile * 2)}), roster
    )
    plant(course, "al", notes=(f"Graded {hostile}.",))
    plant(course, "bo", ("passed", "failed"))
    plant(course, "cy", ("failed", "failed"))
    plant(course, "di", ("missing", "unchecked"))
    summary = write_report(course, NAME, course.root / "report.html").summary()
    assert [exercise["pass_rate"] for exercise in summary["exercises"]] == [2 / 4, 1 / 3]
    assert [(fault["exercise"], fault["students"]) for fault in summary["faults"]] == [("triple", 2), ("double", 1)]
    assert ([held["student"] for held in summary["held"]], summary["absent"]) == (["di"], ["ed"])
    assert (summary["final_scores"], summary["automatic_median"]) == (3, 2)
    page = (course.root / "report.html").read_text()
    for expected in ("not on the roster", "Graded &lt;script&gt;", "read &lt;host&gt; memory", "x[i] = &lt;b&gt;1"):
        assert expected in page
    assert "<script" not in page


def test_the_report_of_an_empty_class(course):
    assert write_report(course, NAME, course.root / "report.html").summary()["automatic_mean"] is None


def test_the_commands(course):
    def clinic(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments), "--course", str(course.root)], catch_exceptions=False)

    done = clinic("collect", NAME, download(course, {"poeal_1_9_w.ipynb": "a", "poeal_2_9_w.ipynb": "b"}), "--json")
    assert [each["student"] for each in json.loads(done.stdout)["students"]] == ["poeal-1", "poeal-2"]
    plant(course, "poeal-1")
    original = table(course, CANVAS.format("", "")).table.path
    assert "left blank: poeal-2. It is not graded" in clinic("export", NAME, "--into", original).stderr
    roster = course.root / "roster.csv"
    roster.write_text("student_id,name\nal,Al\n")
    for precious in (original, roster):
        with pytest.raises(ClinicError, match="not an earlier export"):
            clinic("export", NAME, "--output", precious)
    for _ in range(2):
        assert "'automatic_score'" in clinic("export", NAME, "--output", course.root / "plain.csv").stdout
    assert original.read_bytes().decode() == CANVAS.format("", "")
    assert original.with_name("table-filled.csv").read_bytes().decode() == CANVAS.format(5, "")
    assert json.loads(clinic("report", NAME, "--json").stdout)["output"] == str(course.root / f"{NAME}-report.html")
