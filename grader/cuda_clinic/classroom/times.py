"""When work was handed in: nbgrader's timestamp.txt, and the times in a roster. All are kept in UTC, with no zone."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from nbgrader.utils import parse_utc

from cuda_clinic.classroom.roster import Person
from cuda_clinic.errors import ClinicError

TIMESTAMP_FILE = "timestamp.txt"
# Moodle's English, then what spreadsheets save. Dates such as 01/02/2027 are left out, because they have two readings.
DATES = ("%A %d %B %Y", "%A %B %d %Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%d.%m.%Y", "%Y/%m/%d")
TIME_FORMATS = [f"{date} {time}" for date in DATES for time in ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")]


def read_time(text: str) -> datetime | None:
    """A time as nbgrader writes it, in UTC."""
    # Given "+0200" as a word of its own, nbgrader's parser takes it for 200 seconds.
    text = re.sub(r" (?=[+-]\d\d(:?\d\d)?$)", "", text.strip())
    try:
        return parse_utc(text) if re.match(r"\d{4}-\d\d-\d\d", text) else None
    except (ValueError, OverflowError):
        return None


def spell_time(time: datetime | None) -> str:
    """As nbgrader's exchange writes it."""
    return time.strftime("%Y-%m-%d %H:%M:%S.%f UTC") if time else ""


def time_in(content: bytes) -> datetime | None:
    """The time in a timestamp.txt, which a person may have edited."""
    return read_time(content.decode(json.detect_encoding(content), errors="replace"))


def read_stamp(folder: Path) -> datetime | None:
    path = folder / TIMESTAMP_FILE
    return time_in(path.read_bytes()) if path.is_file() else None


def write_stamp(folder: Path, stamp: str) -> None:
    (folder / TIMESTAMP_FILE).unlink(missing_ok=True)
    if stamp:
        (folder / TIMESTAMP_FILE).write_text(stamp)


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise ClinicError(f"There is no time zone called {name!r}. Give one such as Europe/Berlin or UTC.") from error


def submission_time(person: Person, zone: ZoneInfo | None) -> datetime | None:
    """The row's time in UTC, as nbgrader keeps it. None when the row has none, or nothing says which zone it is in."""
    if person.submitted in ("", "-"):
        return None
    time = _parse_time(person.submitted)
    if time is None and zone is not None:
        raise ClinicError(
            f"The roster gives the time {person.submitted!r} for {person.name or person.login}. Write it as "
            "2027-03-31 23:59, or download Moodle's worksheet in English, or leave out --timezone."
        )
    if time is None or not (time.tzinfo or zone):
        return None
    return time.replace(tzinfo=time.tzinfo or zone).astimezone(UTC).replace(tzinfo=None)


def _parse_time(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(re.sub(" ?UTC$", "Z", text))
    for form in TIME_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(text.replace(",", ""), form)
    return None
