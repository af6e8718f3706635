"""When work was handed in: nbgrader's timestamp.txt, and the times in a roster. All are kept in UTC, with no zone."""

import functools
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser

from cuda_clinic.errors import ClinicError
from cuda_clinic.text import decode

TIMESTAMP_FILE = "timestamp.txt"
# Names that stand for one offset only. CST, IST, BST and others stand for several.
HOURS_AHEAD = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11}
HOURS_AHEAD |= {"EDT": -4, "EST": -5, "MDT": -6, "PDT": -7}


def read_time(text: str, zone: tzinfo | None = None) -> datetime | None:
    """A time as nbgrader writes it, in UTC. As in nbgrader, one with no zone is in UTC, and a bare date is midnight."""
    time = parse_time(re.sub(r"^\d{4}-\d\d-\d\d$", r"\g<0> 00:00", text.strip()), zone)
    return in_utc(time) if time else None


def typed_time(text: str, zone_name: str | None) -> datetime:
    """The moment that an instructor means, in UTC. One that could be two is refused."""
    zone = time_zone(zone_name) if zone_name else None
    time = parse_time(text, zone)
    if time is None or not (time.tzinfo or zone):
        raise ClinicError(
            f"{text!r} does not name one moment. Give the date, the time and the zone, as in "
            '"2027-03-31 23:59 +0200" or "2027-03-31 23:59" --timezone Europe/Berlin.'
        )
    time = time.replace(tzinfo=time.tzinfo or zone)
    if time.utcoffset() != time.replace(fold=1).utcoffset():
        raise ClinicError(f"The clocks change at {text} in {zone_name}. Give the offset, such as +0200, instead.")
    return in_utc(time)


def least_late(due: datetime) -> datetime:
    """The time given to work that Canvas marks late, since it does not say by how much."""
    return due + timedelta(seconds=1)


def is_later(text: str, than: str) -> bool | None:
    """Compares two times in a roster's own words. None when they differ and cannot be put in order."""
    first, second = parse_time(text), parse_time(than)
    if first and second and bool(first.tzinfo) == bool(second.tzinfo):
        return first > second
    return False if text == than else None


def spell_time(time: datetime | None) -> str:
    """As nbgrader's exchange writes it."""
    return time.strftime("%Y-%m-%d %H:%M:%S.%f UTC") if time else ""


def time_in(content: bytes) -> datetime | None:
    """The time in a timestamp.txt, which a person may have edited."""
    return read_time(decode(content).text)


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


def parse_time(text: str, zone: tzinfo | None = None) -> datetime | None:
    """A date and time as a person or a platform wrote it, with its offset if it has one.

    None if the year or the hour is missing, if the day and month could be swapped, as in 01/02/2027, or if the zone
    is a name such as CST, which stands for several, and no `zone` says which.
    """
    dotted = bool(re.match(r"\d\d?\.\d\d?\.\d{4}", text))  # the day is first wherever dots are used
    year_first = bool(re.match(r"\d{4}", text))
    text = re.sub(r"\b(UTC|GMT) ?(?=[+-]\d)", "", text)  # dateutil would reverse the sign of UTC+2, as POSIX does
    named = functools.partial(_named_zone, zone)
    try:
        readings = {
            parser.parse(text, default=default, dayfirst=dotted or (dayfirst and not year_first), tzinfos=named)
            for default, dayfirst in ((datetime(2000, 1, 1, 0), False), (datetime(2004, 3, 3, 1), True))
        }
    except (ValueError, OverflowError):
        return None
    return readings.pop() if len(readings) == 1 else None


def _named_zone(zone: tzinfo | None, name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name in HOURS_AHEAD:
        return timezone(timedelta(hours=HOURS_AHEAD[name]))
    if name and not (
        zone and name in {datetime(datetime.now().year, month, 1, tzinfo=zone).tzname() for month in (1, 7)}
    ):
        raise ValueError(name)
    return zone if name else None


def in_utc(time: datetime, zone: tzinfo = UTC) -> datetime:
    """`zone` is for a time that has none of its own."""
    return time.replace(tzinfo=time.tzinfo or zone).astimezone(UTC).replace(tzinfo=None)
