"""How Canvas, Moodle, nbgrader's exchange and plain folders name submissions: entries in, attempts out."""

import pwd
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, tzinfo

from cuda_clinic.classroom.collect.roster import Person
from cuda_clinic.classroom.collect.sources import TOO_LARGE, Entry, Refused
from cuda_clinic.classroom.collect.tables import squash
from cuda_clinic.classroom.intake import Platform
from cuda_clinic.classroom.times import TIMESTAMP_FILE, read_time, time_in
from cuda_clinic.errors import ClinicError

CANVAS_TAIL = r"(?P<late>_LATE|_late)?_(?P<id>\d+)_(?:(?P<upload>\d+)_(?P<file>.+)|(?P<page>text|link)\.html)"
CANVAS = re.compile(rf"(?P<name>.*?){CANVAS_TAIL}")
CANVAS_NUMBERED_GROUP = re.compile(rf"(?P<name>.*?_\d+){CANVAS_TAIL}")
CANVAS_ANONYMOUS = re.compile(r"(LATE_)?anon_[0-9A-Za-z]{5}_.+")
MOODLE = re.compile(r"(?P<name>.*?)_(?P<id>\d+)_assignsubmission_[a-z]+(?:_(?P<file>.*))?")
EXCHANGE = re.compile(r"(?P<id>.+?)\+(?P<assignment>[^+]+)\+(?P<time>\d{4}-\d\d-\d\d \S+ [+-]?[^+]+)(\+.+)?")
GRADESCOPE = re.compile(r"submission_\d+|assignment_\d+_export")
GRADESCOPE_INDEX = "submission_metadata.yml"
# What Canvas, or a browser, puts before the extensions of a name that it has seen before.
REPEAT = re.compile(r"(-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|-\d{1,3}| ?\(\d+\))+(?=(\.\w+)+$)")
DOWNLOAD_SECONDS = 3600  # Canvas dates each file as it adds it to the zip, so one download's lie within this
WORK_EXTENSIONS = re.compile(r"(\.(ipynb|py|cu|html?|pdf|json|zip|7z|rar|tar|t?gz|docx?))+(\.txt)?$", re.IGNORECASE)


@dataclass
class Attempt:
    """What one student handed in at one time."""

    platform: Platform
    key: str  # the platform's id for the student, or the name of their file or folder
    name: str = ""
    files: list[tuple[tuple[str, ...], Entry]] = field(default_factory=list)  # each with its path in the submission
    order: tuple[float, ...] = ()  # greater is later, within one platform; empty when nothing tells
    timestamp: datetime | None = None  # in UTC, and only from nbgrader
    late: bool = False  # the platform says so
    note: str = ""

    @property
    def entries(self) -> list[Entry]:
        return [entry for _, entry in self.files]

    @property
    def goes_by_file_dates(self) -> bool:
        """Whether its place among other attempts rests on dates that a copy or a wrong clock can change."""
        return self.platform != "canvas" and self.timestamp is None


@dataclass
class Sorting:
    """A source's entries, by student. Each student's attempts are in order, the latest last."""

    platform: Platform
    attempts: dict[str, list[Attempt]] = field(default_factory=lambda: defaultdict(list))
    strays: list[tuple[Entry, str]] = field(default_factory=list)  # each with why it is nobody's


@dataclass(frozen=True)
class Known:
    """What the course and the roster know, which decides between two readings of a name."""

    assignment: str
    assignments: Collection[str]
    students: Collection[str]
    canvas_users: Mapping[str, Person]  # by Canvas's id
    groups: Collection[str]  # their names, squashed
    zone: tzinfo | None


def sort_entries(entries: list[Entry], platform: Platform, known: Known) -> Sorting:
    sorting = Sorting(platform)
    if platform == "canvas":
        _sort_canvas(sorting, entries, known)
    elif platform == "moodle":
        _sort_moodle(sorting, entries)
    elif platform == "exchange":
        _sort_exchange(sorting, entries, known.assignment, known.zone)
    else:
        _sort_folder(sorting, entries, known.assignment, known.assignments, known.students)
    for attempts in sorting.attempts.values():
        attempts.sort(key=lambda attempt: attempt.order)
    return sorting


def detect_platform(entries: list[Entry]) -> Platform:
    """The naming that most entries follow. One student's oddly named file must not decide it."""
    exported = sum(any(map(GRADESCOPE.fullmatch, entry.parts[:-1])) for entry in entries)
    if 2 * exported > len(entries) or any(
        entry.parts[-1] == GRADESCOPE_INDEX and len(entry.parts) < 3 for entry in entries
    ):
        raise ClinicError(
            "This is a Gradescope export, whose folders are not named after students. Nothing was collected. "
            "Grade on Gradescope itself, or give a folder in which each submission has its student's id as its name."
        )
    votes = Counter(_naming(entry) for entry in entries)
    return max(votes, key=lambda platform: votes[platform] * (1 if platform == "folder" else 3), default="folder")


def lone_zip(entries: list[Entry], known: Known) -> Entry | None:
    """The source's only piece of work, if it is a zip that bears no student's name: it may be a whole download."""
    work = [entry for entry in entries if WORK_EXTENSIONS.search(entry.name)]
    if len(work) != 1 or not work[0].name.lower().endswith(".zip") or _naming(work[0]) != "folder":
        return None
    names = {*work[0].parts[:-1], _student_in(work[0].parts[-1], known.assignment)}
    readable = not work[0].refusal or work[0].refusal.startswith(TOO_LARGE)
    return work[0] if readable and names.isdisjoint(known.students) else None


def is_download(entries: list[Entry], known: Known) -> bool:
    """Whether a zip's entries are a class's work, and not one student's."""
    sorting = sort_entries(entries, detect_platform(entries), known)
    has_handout_name = any(WORK_EXTENSIONS.search(entry.name) for entry, _ in sorting.strays)
    return sorting.platform != "folder" or (len(sorting.attempts) > 1 and not has_handout_name)


def _naming(entry: Entry) -> Platform:
    if _find(MOODLE, entry):
        return "moodle"
    if _find(EXCHANGE, entry):
        return "exchange"
    last = entry.parts[-1]
    dated = re.search(r"_20\d\d_[01]\d_[0-3]\d", last)
    return "canvas" if (CANVAS.fullmatch(last) and not dated) or CANVAS_ANONYMOUS.fullmatch(last) else "folder"


def _find(pattern: re.Pattern[str], entry: Entry) -> tuple[re.Match[str], tuple[str, ...]] | None:
    """The first part of the path that matches, and the parts below it."""
    for depth, part in enumerate(entry.parts):
        if match := pattern.fullmatch(part):
            return match, entry.parts[depth + 1 :]
    return None


def _sort_canvas(sorting: Sorting, entries: list[Entry], known: Known) -> None:
    uploads: dict[str, list[tuple[re.Match[str], Entry]]] = defaultdict(list)
    for entry in entries:
        if CANVAS_ANONYMOUS.fullmatch(entry.parts[-1]):
            sorting.strays.append((entry, "Canvas left the student out: turn anonymous grading off and download again"))
        elif match := _read_canvas_name(entry.parts[-1], known):
            uploads[match["id"]].append((match, entry))
        else:
            sorting.strays.append((entry, "it is not named as Canvas names submissions"))
    for key, files in uploads.items():
        files.sort(key=lambda pair: (int(pair[0]["upload"] or 0), pair[1].written), reverse=True)
        sorting.attempts[key] = _canvas_attempts(files, known.assignment)


def _read_canvas_name(file: str, known: Known) -> re.Match[str] | None:
    """`team_3_17_905_a.py` is user 3's file `905_a.py`, or the file `a.py` of team_3, in which user 17 is."""
    user, group = CANVAS.fullmatch(file), CANVAS_NUMBERED_GROUP.fullmatch(file)
    if not (user and group) or group["name"] != f"{user['name']}_{user['id']}":
        return user
    if squash(group["name"]) in known.groups:
        return group
    if user["id"] in known.canvas_users and known.canvas_users[user["id"]].may_be_called(user["name"]):
        return user
    if known.canvas_users.keys() & {user["id"], group["id"]}:
        return group if group["id"] in known.canvas_users else user
    # With nothing known, go by size: groups are counted from 1, and Canvas's own numbers are large.
    number, upload = int(user["id"]), group["upload"] or group["id"]
    return group if number < 100 <= min(int(group["id"]), int(upload)) and upload[0] != "0" else user


def _canvas_attempts(newest_first: list[tuple[re.Match[str], Entry]], assignment: str) -> list[Attempt]:
    """One download has one attempt of each student's, which may hold `part-1.cu` and `part-2.cu`. So only another
    late mark, or a name that comes again in another download, starts an earlier attempt."""
    attempts: list[Attempt] = []
    written: dict[str, float] = {}  # by each name in the attempt, without its counter
    for match, entry in newest_first:
        file = match["file"] or f"{match['page']}.html"
        plain, late = _without_repeat(file, assignment), bool(match["late"])
        is_repeated = plain in written and abs(written[plain] - entry.written[0]) > DOWNLOAD_SECONDS
        if not attempts or is_repeated or late != attempts[-1].late:
            # Canvas numbers uploads as they arrive, which no download or copy can disturb.
            order = (int(match["upload"]), *entry.written) if match["upload"] else ()
            attempts.append(Attempt("canvas", match["id"], match["name"], order=order, late=late))
            written = {}
        if plain.startswith(f"{assignment}.") and plain not in written:
            file = plain
        elif any(path == (file,) for path, _ in attempts[-1].files):
            file = f"{match['upload']}_{file}"
        written[plain] = entry.written[0]
        attempts[-1].files.append(((file,), entry))
    return attempts


def _without_repeat(file: str, assignment: str) -> str:
    kept = assignment if file.startswith(assignment) else ""  # its own name may end in a number
    return kept + REPEAT.sub("", file.removeprefix(kept))


def _add(sorting: Sorting, key: str, name: str, path: tuple[str, ...], entry: Entry) -> Attempt:
    """Adds a file to a student's only attempt."""
    if not sorting.attempts[key]:
        sorting.attempts[key].append(Attempt(sorting.platform, key, name))
    attempt = sorting.attempts[key][0]
    attempt.files.append((path, entry))
    attempt.order = max(attempt.order, entry.written)
    return attempt


def _sort_moodle(sorting: Sorting, entries: list[Entry]) -> None:
    for entry in entries:
        match, below = _find(MOODLE, entry) or (None, ())
        if match and (path := below or tuple(filter(None, [match["file"]]))):
            _add(sorting, match["id"], match["name"], path, entry)
        else:
            sorting.strays.append((entry, "it is not named as Moodle names submissions"))


def _sort_exchange(sorting: Sorting, entries: list[Entry], assignment: str, zone: tzinfo | None) -> None:
    attempts: dict[str, Attempt] = {}
    inboxes = set()
    for entry in entries:
        match, below = _find(EXCHANGE, entry) or (None, ())
        if match and match["assignment"] != assignment:
            continue
        if not match:
            sorting.strays.append((entry, "it is not named as nbgrader's exchange names submissions"))
            continue
        if (time := read_time(match["time"], zone)) is None:
            sorting.strays.append((entry, "its time cannot be read: if its zone has a name, give --timezone"))
            continue
        inboxes.add(entry.parts[: -len(below) - 1])
        if match[0] not in attempts:
            order = ((time - datetime.min).total_seconds(),)
            note = _other_owner(match["id"], entry)
            attempts[match[0]] = Attempt("exchange", match["id"], order=order, timestamp=time, note=note)
            sorting.attempts[match["id"]].append(attempts[match[0]])
        if below != (TIMESTAMP_FILE,):
            attempts[match[0]].files.append((below or entry.parts[-1:], entry))
    if len(inboxes) > 1:
        raise ClinicError("The exchange holds this assignment for several courses. Name one course's `inbound` folder.")


def _other_owner(student: str, entry: Entry) -> str:
    """Anyone can submit under any name. Where students have accounts of their own, the files' owner shows it."""
    try:
        expected = pwd.getpwnam(student).pw_uid
    except KeyError:
        return ""
    return "" if entry.owner in (None, expected) else f"its files belong to user {entry.owner}, not to {student}"


def _sort_folder(
    sorting: Sorting, entries: list[Entry], assignment: str, assignments: Collection[str], students: Collection[str]
) -> None:
    wrappers = _wrapping_folders(entries, assignment, students)
    for entry in entries:
        top, *below = entry.parts[wrappers:]
        if not below:
            _sort_loose_file(sorting, entry, assignment, students)
        elif len(below) == 1 or below[0] not in assignments:
            _add_from_folder(sorting, top, tuple(below), entry)
        elif below[0] == assignment:
            _add_from_folder(sorting, top, tuple(below[1:]), entry)


def _wrapping_folders(entries: list[Entry], assignment: str, students: Collection[str]) -> int:
    """How many folders stand around the whole class, as when a folder is zipped."""
    depth = 0
    while entries and all(len(entry.parts) > depth + 1 for entry in entries):
        tops = {entry.parts[depth] for entry in entries}
        inside = {entry.parts[depth + 1] for entry in entries}
        if len(tops) > 1 or (top := tops.pop()) in students:
            break
        holds_one_student = len(inside) == 1 or any(_student_in(name, assignment) == "" for name in inside)
        if holds_one_student and top.lower() not in (assignment.lower(), "submissions", "submitted"):
            break
        depth += 1
    return depth


def _student_in(file: str, assignment: str) -> str:
    """What is left of a file's name without the assignment's name, a browser's counter and the extensions."""
    stem = WORK_EXTENSIONS.sub("", _without_repeat(file, assignment) if file.startswith(f"{assignment}-") else file)
    return re.sub(rf"{re.escape(assignment)}| ?\(\d+\)$", "", stem).strip(" _-.")


def _sort_loose_file(sorting: Sorting, entry: Entry, assignment: str, students: Collection[str]) -> None:
    file = entry.parts[-1]
    key = _student_in(file, assignment)
    if not WORK_EXTENSIONS.search(file):
        key = next((stem for stem in (file, file.rpartition(".")[0]) if stem in students), "")
    if not key or key.lower().startswith("untitled"):
        sorting.strays.append((entry, "its name does not say whose it is"))
    else:
        _add(sorting, key, "", (file,), entry)


def _add_from_folder(sorting: Sorting, key: str, path: tuple[str, ...], entry: Entry) -> None:
    attempt = _add(sorting, key, "", path, entry)
    if path == (TIMESTAMP_FILE,):
        try:
            attempt.timestamp = time_in(entry.read())
        except Refused:
            return  # listed when the attempt is copied
        if attempt.timestamp:
            attempt.files.pop()
        else:
            attempt.note = f"its {TIMESTAMP_FILE} does not hold a time such as 2027-03-31 23:59:00 UTC"
