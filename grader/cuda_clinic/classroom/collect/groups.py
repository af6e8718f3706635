"""Group submissions. A group is graded and marked once, under an id of its own, and each member stands as it does."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

from cuda_clinic.classroom.collect.matching import PLATFORMS_WITH_IDS, Unmatched, safe_id
from cuda_clinic.classroom.collect.platforms import Attempt
from cuda_clinic.classroom.collect.roster import Person
from cuda_clinic.classroom.collect.tables import squash, words
from cuda_clinic.classroom.gradebook import AssignmentBook
from cuda_clinic.classroom.intake import Filed, Intake

PREFIX = "group-"


def group_id(name: str) -> str:
    return safe_id(PREFIX + "-".join(words(name))) if name else ""


class Groups:
    """The groups that the roster names, and those that an earlier roster did."""

    def __init__(self, people: Iterable[Person], intake: Intake) -> None:
        self._people = list(people)
        self._names: dict[str, set[str]] = defaultdict(set)  # by id
        for person in self._people:
            if person.group:
                self._names[group_id(person.group)].add(person.group)
        self._ids: dict[str, set[str]] = defaultdict(set)  # by squashed name, which is how Canvas spells it
        for group in {*self._names, *(filed.group for filed in intake.students.values() if filed.group)}:
            self._ids[squash(group.removeprefix(PREFIX))].add(group)

    @property
    def are_listed(self) -> bool:
        """Whether this roster says who is in which group."""
        return bool(self._names)

    @property
    def squashed_names(self) -> set[str]:
        return set(self._ids)

    def find(self, attempt: Attempt) -> str | None:
        """The id of the group whose attempt it is. Its name decides: the number beside it is not a group's own."""
        fitting = self._ids.get(squash(attempt.name), set()) if attempt.platform in PLATFORMS_WITH_IDS else set()
        if not fitting:
            return None
        numbered = next((person for person in self._people if person.id_on(attempt.platform) == attempt.key), None)
        if numbered and squash(numbered.name) == squash(attempt.name) != squash(numbered.group):
            return None  # a student whom some group is named after
        # Canvas gives one member's number, and Moodle keeps the name's spaces.
        hint = group_id(numbered.group if numbered and attempt.platform == "canvas" else attempt.name)
        fitting = fitting & {hint} or fitting
        if len(fitting) > 1 or any(len(self._names.get(group, ())) > 1 for group in fitting):
            raise Unmatched("several groups on the roster have nearly this name: rename one, and download again")
        return next(iter(fitting))


def was_taken_for_a_student(filed: Filed, groups: Iterable[str]) -> bool:
    """Whether the record is of a group's work, collected for one person while the groups were unknown."""
    readings = {squash(filed.name), squash(filed.name + filed.ids.get("canvas", ""))}
    is_personal = any(platform in filed.ids for platform in PLATFORMS_WITH_IDS)
    return (
        is_personal and bool(filed.digest) and any(squash(group.removeprefix(PREFIX)) in readings for group in groups)
    )


def pass_on_extensions(intake: Intake, book: AssignmentBook) -> None:
    """An extension that a member got before the group handed in becomes the group's. The longest counts."""
    extensions = book.extensions()
    for student, extension in list(extensions.items()):
        member = intake.students.get(student)
        if member and not member.digest and member.group in intake.students:
            extensions[member.group] = max(extension, extensions.get(member.group, extension))
            book.extend(member.group, extensions[member.group])
            book.extend(student, timedelta(0))
