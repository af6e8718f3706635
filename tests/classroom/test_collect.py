"""From a platform's download to nbgrader's submitted folder."""

import os
import stat
import zipfile
from datetime import timedelta

import pytest

from cuda_clinic.classroom.collect import collect, sources, unpacking
from cuda_clinic.classroom.intake import read_intake
from cuda_clinic.errors import ClinicError
from tests.classroom.downloads import DUE, download, folder, set_due, table
from tests.classroom.planted import FILE, NAME


def submitted(course):
    """Every submitted file's text, by student and name."""
    folders = {student: course.folder("submitted", NAME, student) for student in course.students(NAME)}
    return {
        student: {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}
        for student, root in folders.items()
    }


def set_aside(course):
    return sorted(path.read_text() for path in (course.root / "attempts").rglob("*.ipynb"))


def outcomes(done):
    return {each.student: each.outcome for each in done.students}


def problems(done, kind):
    return {problem.entry: problem.reason for problem in done.problems if problem.kind == kind}


def time_of(course, student):
    return course.directory.get_existing_timestamp(str(course.folder("submitted", NAME, student)))


def test_every_canvas_naming(course):
    files = {
        f"poeal_11_901_{FILE}": "a",
        f"poeal_LATE_12_902_{NAME}-2.ipynb": "b",
        f"山田花子_13_903_{NAME}-0b1c2d3e-1111-2222-3333-444455556666.ipynb": "c",
        "de_la_cruzana_14_904_my_1_2_work.py": "d",
        "roesam_15_text.html": "e",
        f"__MACOSX/._poeal_11_901_{FILE}": "litter",
        f"anon_x1Yz9_905_{FILE}": "anonymous",
        "notes.txt": "stray",
    }
    done = collect(course, NAME, download(course, files))
    assert submitted(course) == {
        "poeal-11": {FILE: "a"},
        "poeal-12": {FILE: "b"},
        "山田花子-13": {FILE: "c"},
        "de-la-cruzana-14": {"my_1_2_work.py": "d"},
        "roesam-15": {"text.html": "e"},
    }
    assert [each.student for each in done.students if each.late] == ["poeal-12"]
    assert set(problems(done, "unmatched")) == {"notes.txt", f"anon_x1Yz9_905_{FILE}"}


def test_every_moodle_naming(course):
    files = {
        f"Al Poe_1_assignsubmission_file_/{FILE}": "a",
        f"Al Poe_1_assignsubmission_file_/.ipynb_checkpoints/{FILE}": "litter",
        "Al Poe_1_assignsubmission_onlinetext_/onlinetext.html": "hello",
        f"Al Poe_2_assignsubmission_file/work/{FILE}": "b",
        f"Zoe\u0308 Müller_3_assignsubmission_file_my_{FILE}": "c",
        "अनिल शर्मा_4_assignsubmission_file_/timestamp.txt": "2001-01-01 00:00:00 UTC",
    }
    collect(course, NAME, download(course, files))
    assert submitted(course) == {
        "al-poe-1": {FILE: "a", "onlinetext.html": "hello"},
        "al-poe-2": {f"work/{FILE}": "b"},
        "zoë-müller-3": {f"my_{FILE}": "c"},
        "अनिल-शर्मा-4": {"uploaded-timestamp.txt": "2001-01-01 00:00:00 UTC"},
    }
    with course.gradebook() as gradebook:
        student = gradebook.find_student("zoë-müller-3")
        assert (student.first_name, student.last_name) == ("Zoë", "Müller")


def test_utf8_names_in_a_zip_that_does_not_say_so(course):
    path = download(course, {f"mXXller_1_2_{FILE}": "a"})
    path.write_bytes(path.read_bytes().replace(b"XX", "ü".encode()))
    assert outcomes(collect(course, NAME, path)) == {"müller-1": "new"}


@pytest.mark.parametrize("zipped", [False, True])
def test_a_plain_folder(course, zipped):
    files = {
        "al.b.ipynb": "a",
        f"bo_{NAME}.py": "b",
        "cy/anything.bin": "c",
        f"di/{NAME}/{FILE}": "d",
        f"di/{NAME}/timestamp.txt": "2027-03-01 13:00:00 +0200",
        FILE: "whose?",
        "README.md": "stray",
    }
    wrapped = {f"week 3/{name}": text for name, text in files.items() if name != FILE}
    done = collect(course, NAME, download(course, wrapped) if zipped else folder(course, files))
    assert submitted(course) == {
        "al.b": {"al.b.ipynb": "a"},
        "bo": {f"bo_{NAME}.py": "b"},
        "cy": {"anything.bin": "c"},
        "di": {FILE: "d", "timestamp.txt": "2027-03-01 11:00:00.000000 UTC"},
    }
    assert set(problems(done, "unmatched")) == ({"week 3/README.md"} if zipped else {FILE, "README.md"})


def test_one_students_folder_is_not_taken_for_the_class(course):
    assert outcomes(collect(course, NAME, folder(course, {f"al/{FILE}": "a", "al/exercises.py": ""}))) == {"al": "new"}


def test_the_exchange(course):
    first, second = "2027-03-01 10:00:00.000001 UTC", "2027-03-01 13:30:00.250000 UTC"
    files = {
        f"inbound/al+{NAME}+{second}+r4nd-m_/{FILE}": "second",
        f"inbound/al+{NAME}+{second}+r4nd-m_/timestamp.txt": first,
        f"inbound/al+{NAME}+{first}/{FILE}": "first",
        f"inbound/bo+21-other+{first}/21-other.ipynb": "other",
        f"outbound/{NAME}/{FILE}": "handout",
    }
    done = collect(course, NAME, folder(course, files))
    assert submitted(course) == {"al": {FILE: "second", "timestamp.txt": second}}
    assert (set_aside(course), done.problems) == (["first"], [])


def test_bytes_are_kept(course):
    content = b"\xff\xfe\x00 not a notebook\r\n"
    collect(course, NAME, download(course, {f"al_1_2_{FILE}": content}))
    assert (course.folder("submitted", NAME, "al-1") / FILE).read_bytes() == content


def test_the_latest_upload_wins_where_two_downloads_were_put_together(course):
    last_week = zipfile.ZipInfo(f"al_1_99_{FILE}", (2027, 3, 25, 0, 0, 0))
    files = {f"al_1_100_{NAME}-1.ipynb": "new", last_week: "old", "al_1_101_notes.pdf": "notes"}
    collect(course, NAME, download(course, files))
    assert submitted(course) == {"al-1": {FILE: "new", "notes.pdf": "notes"}}
    assert set_aside(course) == ["old"]


@pytest.mark.parametrize("naming", ["al_1_{}_work.ipynb", "al_1_assignsubmission_file_/work.ipynb"])
@pytest.mark.parametrize(("days", "outcome"), [((1, 2), "updated"), ((2, 1), "older"), ((2, 2), "unchanged")])
def test_the_later_work_stays_in_whichever_order_zips_come(course, naming, days, outcome):
    for day in days:
        done = collect(course, NAME, download(course, {naming.format(day): f"day {day}"}, day))
    assert outcomes(done) == {"al-1": outcome}
    assert submitted(course) == {"al-1": {"work.ipynb": "day 2"}}
    assert set_aside(course) == ["day 1"] * (1 in days)


def test_a_fresh_copy_of_old_work_is_left_to_a_person(course):
    for day, text in enumerate(["old", "new", "old"], 1):
        done = collect(course, NAME, source := download(course, {"al.ipynb": text}, day))
    assert (outcomes(done), submitted(course)) == ({"al": "undecided"}, {"al": {"al.ipynb": "new"}})
    assert "--replace" in read_intake(course, NAME).students["al"].doubt
    collect(course, NAME, source, replace=True)
    assert submitted(course) == {"al": {"al.ipynb": "old"}}
    assert "new" in set_aside(course)
    assert not read_intake(course, NAME).students["al"].doubt


def test_an_instructors_repair_outlives_the_next_collect(course):
    source = download(course, {f"al_1_2_{FILE}": "broken"})
    collect(course, NAME, source)
    repairs = {FILE: "mended", "timestamp.txt": "2027-03-01 10:00:00 UTC"}
    folder(course, repairs, course.folder("submitted", NAME, "al-1"))
    assert outcomes(collect(course, NAME, source)) == {"al-1": "unchanged"}
    assert submitted(course) == {"al-1": repairs}


def test_a_time_that_was_mended_in_notepad_still_orders_attempts(course):
    def from_exchange(day):
        return folder(course, {f"al+{NAME}+2027-03-0{day} 10:00:00 UTC/{FILE}": f"day {day}"}, f"exchange-{day}")

    collect(course, NAME, from_exchange(1))
    (course.folder("submitted", NAME, "al") / "timestamp.txt").write_text("2027-03-03 10:00:00 UTC", "utf-8-sig")
    assert outcomes(collect(course, NAME, from_exchange(2))) == {"al": "older"}


def test_canvas_decides_who_is_late_and_the_zips_dates_do_not(course):
    files = {f"al_LATE_1_5_{FILE}": "a", f"bo_2_6_{FILE}": "b"}
    assert "no due date" in collect(course, NAME, download(course, files)).warnings[0]
    set_due(course)
    collect(course, NAME, download(course, files))
    assert (time_of(course, "al-1"), time_of(course, "bo-2")) == (DUE + timedelta(seconds=1), None)
    collect(course, NAME, download(course, {f"al_1_5_{FILE}": "a"}, day=2))  # Canvas granted an extension
    collect(course, NAME, download(course, files, day=1))
    assert time_of(course, "al-1") is None


WORKSHEET = """Identifier,Full name,Email address,Grade,Maximum grade,Last modified (submission)
Participant 1,Al Poe,al@example.edu,,10.00,"Monday, 1 March 2027, 8:30 AM"
Participant 2,Bo Roe,bo@example.edu,,10.00,-
"""


def test_moodles_times_come_from_the_worksheet_once_their_zone_is_known(course):
    source, roster = download(course, {f"Al Poe_1_assignsubmission_file/{FILE}": "a"}), table(course, WORKSHEET)
    done = collect(course, NAME, source, roster)
    assert ("--timezone" in done.warnings[0], done.absent) == (True, ["bo@example.edu"])
    assert time_of(course, "al@example.edu") is None
    collect(course, NAME, source, roster, timezone="America/New_York")
    collect(course, NAME, source)
    assert time_of(course, "al@example.edu") == DUE + timedelta(minutes=90)


def test_a_roster_names_students_and_nothing_is_guessed(course):
    roster = table(course, "id,name\nap,Al Poe\njd1,Jane Doe\njd2,Jane Doe\nsr,Sam Roe\n5,Cy Low\n")
    names = ["poeal_1", "doejane_2", "roesam_3", "roesam_4", "stranger_5"]
    done = collect(course, NAME, download(course, {f"{name}_9_w.ipynb": name for name in names}), roster)
    assert submitted(course) == {"ap": {"w.ipynb": "poeal_1"}}
    assert set(problems(done, "unmatched")) == {f"{name}_9_w.ipynb" for name in names[1:]}
    roster = table(course, "id,name,canvas id\njd1,Jane Doe,7\njd2,Jane Doe,2\n")
    collect(course, NAME, download(course, {"doejane_2_9_w.ipynb": "jane"}, name="second.zip"), roster)
    assert submitted(course)["jd2"] == {"w.ipynb": "jane"}
    assert len(read_intake(course, NAME).problems) == 3


def test_a_student_keeps_one_id_through_a_new_name_and_a_later_roster(course):
    collect(course, NAME, download(course, {"poeal_1_5_w.ipynb": "a"}))
    roster = table(course, 'Student,ID,SIS Login ID,Section\n"Roe, Al",1,ar,A\n')
    assert outcomes(collect(course, NAME, download(course, {"roeal_1_6_w.ipynb": "b"}), roster)) == {
        "poeal-1": "updated"
    }
    with course.gradebook() as gradebook:
        assert [(each.id, each.last_name, each.lms_user_id) for each in gradebook.students] == [("poeal-1", "Roe", "1")]


def test_a_placeholder_address_does_not_join_students(course):
    roster = table(course, "id,email\nal,none@example.edu\nbo,none@example.edu\n")
    collect(course, NAME, folder(course, {"al.ipynb": "a", "bo.ipynb": "b"}), roster)
    assert submitted(course) == {"al": {"al.ipynb": "a"}, "bo": {"bo.ipynb": "b"}}


def test_a_copy_from_elsewhere_keeps_the_late_mark_and_a_persons_choice_stands(course):
    canvas = download(course, {"al_LATE_1_5_w.ipynb": "a"})
    collect(course, NAME, canvas)
    assert collect(course, NAME, folder(course, {"al-1/w.ipynb": "a"})).students[0].late
    collect(course, NAME, folder(course, {"al-1/w.ipynb": "sent by mail"}), replace=True)
    assert outcomes(collect(course, NAME, canvas)) == {"al-1": "older"}


def test_hostile_entries_are_refused_and_the_class_is_collected(course, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 100)
    monkeypatch.setattr(unpacking, "MAX_ATTEMPT_BYTES", 150)
    monkeypatch.setattr(unpacking, "MAX_ATTEMPT_FILES", 3)
    link = zipfile.ZipInfo("B_2_assignsubmission_file/link.ipynb")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    hostile = {
        "B_2_assignsubmission_file/../../../escaped.txt": "leads out",
        "B_2_assignsubmission_file/..\\..\\escaped.txt": "leads out",
        "B_2_assignsubmission_file_..": "leads out",
        f"{course.root.parent}/escaped.txt": "leads out",
        f"B_2_assignsubmission_file/{'n' * 300}": "too long",
        "B_2_assignsubmission_file/big.ipynb": "larger than".ljust(101),
        "B_2_assignsubmission_file/damaged.ipynb": "cannot be read",
        "C_3_assignsubmission_file/second": "attempt is larger".ljust(80),
        "D_4_assignsubmission_file/fourth": "more than 3",
    }
    fine = {"C_3_assignsubmission_file/c.py": "c" * 80} | {f"D_4_assignsubmission_file/{n}": "" for n in range(3)}
    source = download(course, {**fine, link: "target", **hostile, f"A_1_assignsubmission_file/{FILE}": "a"})
    source.write_bytes(source.read_bytes().replace(b"cannot be read", b"cannot be reed"))
    done = collect(course, NAME, source)
    assert outcomes(done) == {"a-1": "new", "b-2": "refused", "c-3": "new", "d-4": "new"}
    reasons = problems(done, "refused")
    assert reasons.pop(link.filename) == "it is a link"
    for name, reason in hostile.items():
        assert reason.strip() in reasons[name.replace("\\", "/").lstrip("/")]
    assert not list(course.root.parent.rglob("escaped.txt"))


def test_links_and_pipes_in_a_folder_are_refused(course):
    source = folder(course, {f"al/{FILE}": "a"})
    (source / "bo.ipynb").symlink_to(course.folder("source", NAME) / FILE)
    (source / "al" / "solutions").symlink_to(course.folder("source", NAME))
    os.mkfifo(source / "cy.ipynb")
    assert set(problems(collect(course, NAME, source), "refused")) == {"bo.ipynb", "al/solutions", "cy.ipynb"}
    assert submitted(course) == {"al": {FILE: "a"}}


def test_a_bad_source_is_named(course):
    cut = download(course, {"al.ipynb": "a"}, name="cut.zip")
    cut.write_bytes(cut.read_bytes()[:40])
    sources_and_messages = {
        cut: "cut short",
        download(course, {}): "holds no submission",
        course.root / "nowhere.zip": "No such file",
        course.root.parent: "holds the course itself",
    }
    for source, message in sources_and_messages.items():
        with pytest.raises(ClinicError, match=message):
            collect(course, NAME, source)


def test_a_newer_record_is_refused(course):
    folder(course, {f"{NAME}.json": '{"format": 99}'}, course.state / "collected")
    with pytest.raises(ClinicError, match="newer CUDA Clinic"):
        collect(course, NAME, download(course, {"al.ipynb": "a"}))
