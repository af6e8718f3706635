"""When work was handed in: nbgrader's timestamp.txt, and the times in a roster. All are kept in UTC, with no zone."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser

from cuda_clinic.errors import ClinicError
from cuda_clinic.text import decode

TIMESTAMP_FILE = "timestamp.txt"


def read_time(text: str) -> datetime | None:
    """A time as nbgrader writes it, in UTC."""
    time = parse_time(text.strip())
    return in_utc(time) if time else None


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


def parse_time(text: str) -> datetime | None:
    """A date and time as a person or a platform wrote it, with its offset if it has one.

    None if the year or the hour is missing, if the day and month could be swapped, as in 01/02/2027, or if the zone
    is a name such as CST, which stands for several.
    """
    dotted = bool(re.match(r"\d\d?\.\d\d?\.\d{4}", text))  # the day is first wherever dots are used
    year_first = bool(re.match(r"\d{4}", text))
    text = re.sub(r"\b(UTC|GMT) ?(?=[+-]\d)", "", text)  # dateutil would reverse the sign of UTC+2, as POSIX does
    try:
        readings = {
            parser.parse(text, default=default, dayfirst=dotted or (dayfirst and not year_first), tzinfos=_fixed_offset)
            for default, dayfirst in ((datetime(2000, 1, 1, 0), False), (datetime(2004, 3, 3, 1), True))
        }
    except (ValueError, OverflowError):
        return None
    return readings.pop() if len(readings) == 1 else None


def _fixed_offset(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise ValueError(name)
    return None if offset is None else timezone(timedelta(seconds=offset))


def in_utc(time: datetime, zone: tzinfo = UTC) -> datetime:
    """`zone` is for a time that has none of its own."""
    return time.replace(tzinfo=time.tzinfo or zone).astimezone(UTC).replace(tzinfo=None)
