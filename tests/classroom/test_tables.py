"""Rosters and grade files, as people save them."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuda_clinic.classroom.collect.roster import Person, read_roster, submission_time
from cuda_clinic.classroom.collect.tables import as_text, number, read_table
from cuda_clinic.classroom.times import time_zone
from cuda_clinic.errors import ClinicError

ROSTER = 'id,first name,last name,email\nzo,Zoë,"Müller, Jr.",zo@example.edu\n007,Al,Poe,al@example.edu\n'
PEOPLE = [Person("zo", "Zoë", "Müller, Jr.", "zo@example.edu"), Person("007", "Al", "Poe", "al@example.edu")]


def separated(by):
    return ROSTER.replace(",", by).replace(f"{by} Jr", ", Jr")


SAVED = {
    "plain": ROSTER.encode(),
    "bom": ROSTER.encode("utf-8-sig"),
    "utf-16": separated("\t").encode("utf-16"),
    "utf-16 without a mark": ROSTER.encode("utf-16-be"),
    "windows": separated(";").replace("\n", "\r\n").encode("cp1252"),
    "old mac": ROSTER.replace("\n", "\r").encode(),
    "pipes": separated("|").encode(),
    "separator line": ("sep=;\n" + separated(";")).encode(),
    "title and blank rows": ("GPU class, spring, 2027, a, b, c\n\n" + ROSTER.replace("\n", "\n,,,\n")).encode(),
    "header's case": ROSTER.replace("id,first name,last name,email", "ID, First_Name, LASTNAME, E-mail").encode(),
    "header repeated": (ROSTER + ROSTER.splitlines()[0]).encode(),
    "kept as text": ROSTER.replace("007", '="007"').encode(),
    "decomposed accents": ROSTER.replace("ë", "e\u0308").encode(),
    "padded": ROSTER.replace(",Al,", ", Al\xa0,").encode(),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "table.csv"

    return save


def people(path, encoding=None):
    return [person for _, person in read_roster(path, encoding).members]


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_people_and_is_written_back_unchanged(saved, form):
    assert people(saved(SAVED[form])) == PEOPLE
    assert read_roster(saved(SAVED[form])).table.to_bytes() == SAVED[form]


def test_another_code_page_is_read_when_named_and_survives_when_not(saved):
    content = "id,name\nip,Иван Петров\n".encode("cp1251")
    assert people(saved(content), "cp1251")[0].name == "Иван Петров"
    table = read_roster(saved(content)).table
    assert table.encoding_assumed
    assert table.to_bytes() == content


def test_canvas_rows_that_are_not_students_are_left_out(saved):
    text = (
        'Student,ID,SIS Login ID,Section,Lab (1)\n,,,,Manual Posting\n    Points Possible,,,,10\n"Poe, Al",12,ap,A,\n'
    )
    assert people(saved(text)) == [Person("ap", "Al", "Poe", canvas_id="12")]


def test_a_worksheet_in_an_unknown_language_is_known_by_its_cells(saved):
    text = "識別子,フルネーム,メール,状態,評点,最大評点\n参加者7,山田 花子,hy@example.jp,提出,,100.00\n"
    assert people(saved(text)) == [Person(email="hy@example.jp", moodle_id="7")]


def test_ids_such_as_student1_are_not_taken_for_moodle(saved):
    assert people(saved("id,name,grade\nstudent1,Al Poe,\n")) == [Person("student1", "Al", "Poe")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"PK\x03\x04", "Save it as CSV"),
        ("colour,size\nred,1\n", "lists no students"),
        ('id,name\na,"Al\nb,Bo\n', "line 2: a quotation mark"),
        ("id,name\na,Poe, Al\n", "line 2: there are more cells"),
        ("id,name\na,Al\nA,Bo\n", "lines 2 and 3"),
        ("id,name\n1.23E+11,Al\n", "rounded the id"),
        ("id,ID\na,b\n", "two different columns"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(ClinicError, match=message):
        read_roster(saved(content))


@settings(max_examples=60, deadline=None, database=None)
@given(st.lists(st.text('a,"\n;', max_size=4), min_size=3, max_size=3), st.integers(0, 2))
def test_putting_a_cell_changes_no_other(tmp_path_factory, cells, column):
    path = tmp_path_factory.getbasetemp() / "put.csv"
    fields = ['"x' + cell.replace('"', '""') + 'x"' for cell in cells]
    path.write_text("id,b,c\n" + ",".join(fields) + "\n")
    table = read_table(path, ["id"])
    table.put(table.rows[0], column, "1,5")
    fields[column] = '"1,5"'
    assert table.to_bytes().decode() == "id,b,c\n" + ",".join(fields) + "\n"


def test_numbers_and_formulas():
    assert [number(text) for text in ("7,5", "7.50", "10", "nan", "EX", "")] == [7.5, 7.5, 10, None, None, None]
    assert [as_text(text) for text in ("=1+1", "\t@x", "-2", "Al")] == ["'=1+1", "'\t@x", "'-2", "Al"]


@pytest.mark.parametrize(
    ("text", "zone", "utc"),
    [
        ("Wednesday, 31 March 2027, 11:59 PM", "Europe/Berlin", datetime(2027, 3, 31, 21, 59)),
        ("2027-01-31 23:59", "Europe/Berlin", datetime(2027, 1, 31, 22, 59)),
        ("2027-01-31T23:59-05:00", "Europe/Berlin", datetime(2027, 2, 1, 4, 59)),
        ("2027-01-31 23:59:00 UTC", None, datetime(2027, 1, 31, 23, 59)),
        ("31.01.2027 23:59", "UTC", datetime(2027, 1, 31, 23, 59)),
        ("01.02.2027 23:59", "UTC", datetime(2027, 2, 1, 23, 59)),
        ("2027/01/02 23:59 UTC+2", None, datetime(2027, 1, 2, 21, 59)),
        ("2027-01-31 23:59", None, None),
        ("-", "UTC", None),
    ],
)
def test_a_time_counts_only_in_a_known_zone(text, zone, utc):
    assert submission_time(Person(submitted=text), zone and time_zone(zone)) == utc


@pytest.mark.parametrize("text", ["01/02/2027 10:00", "2027-01-31", "31 March 10:00", "2027-01-31 10:00 CST", "soon"])
def test_a_date_with_two_readings_is_refused(text):
    with pytest.raises(ClinicError, match=text):
        submission_time(Person("al", submitted=text), time_zone("UTC"))


def test_a_row_of_totals_does_not_hide_a_worksheet(saved):
    assert people(saved("Identifier,Grade\nParticipant 4,\nTotal,0\n")) == [Person(moodle_id="4")]
