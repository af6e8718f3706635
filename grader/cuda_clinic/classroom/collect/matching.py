"""Which student of the gradebook a submitter or a row of a table is. Where two readings are possible, none is taken."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from nbgrader.api import Gradebook, Student

from cuda_clinic.classroom.collect.platforms import Attempt
from cuda_clinic.classroom.collect.roster import Person, split_name
from cuda_clinic.classroom.collect.sources import UNREADABLE_LETTER
from cuda_clinic.classroom.collect.tables import squash, words
from cuda_clinic.classroom.intake import Intake

PLATFORMS_WITH_IDS = ("canvas", "moodle")
MAX_ID_BYTES = 120
NOT_UTF8 = "its name is not in UTF-8: give --zip-encoding, such as cp850 or cp866 for Windows"
OTHER_NAME = (
    "the roster has another name for this number: give this assignment's worksheet, "
    "with its Group column if groups handed in"
)


class Unmatched(Exception):
    """The message says why nobody was chosen."""


class Register:
    """The students that the course knows, by each thing that identifies them."""

    def __init__(self, gradebook: Gradebook, intake: Intake) -> None:
        self._found: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._ids: dict[tuple[str, str], str] = {}
        self.students: set[str] = set()
        for student, email, canvas_id in gradebook.db.query(Student.id, Student.email, Student.lms_user_id):
            # Canvas's id lasts for the whole course. Moodle gives a new one in each assignment.
            canvas_id = canvas_id if (canvas_id or "").isdecimal() else ""
            self.add(student, Person(email=email or "", canvas_id=canvas_id))
        for student, filed in intake.students.items():
            self.add(student, Person(canvas_id=filed.ids.get("canvas", ""), moodle_id=filed.ids.get("moodle", "")))

    def ids_on(self, platform: str) -> set[str]:
        return {key for (_, known_on), key in self._ids.items() if known_on == platform}

    def add(self, student: str, person: Person) -> None:
        self.students.add(student)
        self._found["login", student.casefold()].add(student)
        self._found["login", person.login.casefold()].add(student)
        self._found["email", person.email.casefold()].add(student)
        for platform in PLATFORMS_WITH_IDS:
            if key := person.id_on(platform):
                self._found[platform, key].add(student)
                self._ids[student, platform] = key

    def find(self, person: Person) -> str | None:
        """The student with this platform id, login or email address. A name is never enough."""
        clues = [(platform, person.id_on(platform)) for platform in PLATFORMS_WITH_IDS]
        clues += [("login", person.login), ("login", safe_id(person.login))]
        clues += [("email", person.email), ("login", person.email)]
        for kind, value in clues:
            found = self._found.get((kind, value.casefold()), set()) if value else set()
            found = {student for student in found if not self._contradicts(student, person)}
            if value in found:
                return value
            if len(found) == 1:
                return found.pop()
        return None

    def enrol(self, person: Person) -> str:
        """The student's id, which is made up from what is known if they are new."""
        student = self.find(person)
        if student is None:
            if UNREADABLE_LETTER in (person.login or person.email or person.name):
                raise Unmatched(NOT_UTF8)
            key = person.canvas_id or person.moodle_id
            name = safe_id("-".join(words(person.name)), MAX_ID_BYTES - len(key) - 1)
            student = safe_id(person.login or person.email) or "-".join(filter(None, (name, key)))
            if not student:
                raise Unmatched("its name has no letter or digit to make a student id from")
            if self._contradicts(student, person):
                remedy = ": if the earlier download was another assignment's, use --replace" if person.moodle_id else ""
                raise Unmatched(f"the student {student} is known under another id on this platform{remedy}")
        self.add(student, person)
        return student

    def _contradicts(self, student: str, person: Person) -> bool:
        keys = ((self._ids.get((student, platform)), person.id_on(platform)) for platform in PLATFORMS_WITH_IDS)
        return any(known and given and known != given for known, given in keys)


def forget_other_numbers(register: Register, intake: Intake, roster: Iterable[Person]) -> None:
    """Let the roster's Moodle numbers take the place of those from another assignment's worksheet."""
    for person in roster:
        student = register.find(replace(person, moodle_id="")) if person.moodle_id else None
        if student in intake.students and "moodle" in (ids := intake.students[student].ids):
            ids["moodle"] = person.moodle_id


def safe_id(text: str, limit: int = MAX_ID_BYTES) -> str:
    """A student id is a folder's name, and nbgrader also uses it in patterns and addresses."""
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" or c in "@._-+" else "-" for c in text)
    return kept.encode()[:limit].decode(errors="ignore").strip(".-+@")


class RosterIndex:
    """Finds submitters on a roster."""

    def __init__(self, people: Iterable[Person]) -> None:
        self._found: dict[tuple[str, str], set[Person]] = defaultdict(set)
        for person in people:
            clues = [(platform, person.id_on(platform)) for platform in PLATFORMS_WITH_IDS]
            clues += [("login", person.login), ("login", person.email), ("mailbox", person.email.partition("@")[0])]
            clues += [("name", squash(person.name)), ("name", squash(person.last_name + person.first_name))]
            for kind, value in clues:
                if value:
                    self._found[kind, value.casefold()].add(person)

    def find(self, attempt: Attempt) -> Person | None:
        """Only the exchange's user names and plain folders' names are logins: a platform's number is not."""
        name = squash(attempt.name or attempt.key)
        if attempt.platform in PLATFORMS_WITH_IDS:
            by_name = {person for person in self._get("name", name) if not person.id_on(attempt.platform)}
            same_number = {person for person in self._get("login", attempt.key) if person in by_name or not person.name}
            found = self._get(attempt.platform, attempt.key) or same_number or by_name
        else:
            found = self._get("login", attempt.key) or self._get("mailbox", attempt.key) or self._get("name", name)
        if len(found) > 1:
            raise Unmatched(f"{len(found)} students on the roster fit it: give the roster their ids on the platform")
        return next(iter(found), None)

    def _get(self, kind: str, value: str) -> set[Person]:
        return self._found.get((kind, value.casefold()), set())


def submitter(attempt: Attempt, listed: Person | None = None) -> Person:
    """What the roster says of an attempt's author, completed by what the platform says."""
    first_name, last_name = split_name(attempt.name)
    person = listed or Person(first_name=first_name, last_name=last_name)
    if attempt.platform == "canvas":
        return replace(person, canvas_id=attempt.key)
    if attempt.platform == "moodle":
        return replace(person, moodle_id=attempt.key)
    # The exchange returns feedback to the user name, so that must be the id.
    return replace(person, login=attempt.key) if attempt.platform == "exchange" or not person.login else person


def match_submitters(
    latest: list[Attempt], roster: list[Person], register: Register
) -> tuple[dict[str, tuple[str, Person]], dict[str, str]]:
    """By attempt key: the student and what is known of them; and why the others have none."""
    index = RosterIndex(roster)
    claims: dict[object, list[tuple[Attempt, Person]]] = defaultdict(list)
    reasons = {}
    for attempt in latest:
        try:
            listed = index.find(attempt)
            if listed and attempt.platform == "moodle" and not listed.may_be_called(attempt.name):
                raise Unmatched(NOT_UTF8 if UNREADABLE_LETTER in attempt.name else OTHER_NAME)
            person = submitter(attempt, listed)
            known = register.find(person)
            if roster and not listed and not known:
                raise Unmatched("the student is not on the roster")
            claims[listed or known or person.id_on(attempt.platform) or _login(attempt)].append((attempt, person))
        except Unmatched as reason:
            reasons[attempt.key] = str(reason)
    matches = {}
    for rivals in claims.values():
        attempt, person = rivals[0]
        try:
            if len(rivals) > 1:
                raise Unmatched(f"{' and '.join(rival.key for rival, _ in rivals)} all fit one student")
            matches[attempt.key] = register.enrol(person), person
        except Unmatched as reason:
            reasons |= {rival.key: str(reason) for rival, _ in rivals}
    shared = Counter(student for student, _ in matches.values())
    reasons |= {key: f"it is one of several that fit {id}" for key, (id, _) in matches.items() if shared[id] > 1}
    return {key: match for key, match in matches.items() if key not in reasons}, reasons


def _login(attempt: Attempt) -> str:
    return safe_id(attempt.key).casefold()


def store_student(gradebook: Gradebook, student: str, person: Person, from_roster: bool) -> None:
    """A roster corrects the gradebook. A name pieced together from a file's name only fills a gap. Does not commit."""
    row = gradebook.db.get(Student, student)
    if row is None:
        gradebook.db.add(row := Student(id=student))
    if person.name and UNREADABLE_LETTER not in person.name and (from_roster or not (row.first_name or row.last_name)):
        row.first_name, row.last_name = person.first_name, person.last_name
    row.email = person.email or row.email
    row.lms_user_id = row.lms_user_id or person.canvas_id or None
