"""Write one student's entries to a folder, within the limits."""

from collections.abc import Iterable
from pathlib import Path

from cuda_clinic.classroom.collect.sources import (
    MAX_ATTEMPT_BYTES,
    MAX_ATTEMPT_FILES,
    MAX_NAME_BYTES,
    MIB,
    Entry,
    Refused,
)
from cuda_clinic.classroom.times import TIMESTAMP_FILE

ANSWER_SUFFIXES = (".ipynb", ".py", ".cu")
MAX_ZIPS = 4  # of one student's; each is opened within the limits on one attempt


def unpack(files: Iterable[tuple[tuple[str, ...], Entry]], folder: Path) -> list[tuple[Entry, str]]:
    """Write each entry to its path in the new `folder`. Returns those that were refused, each with the reason."""
    folder.mkdir(parents=True)
    refused, count, size = [], 0, 0
    # The work goes first, so that a pile of other files cannot push it past a limit.
    for path, entry in sorted(files, key=lambda pair: not pair[0][-1].endswith(ANSWER_SUFFIXES)):
        try:
            if not entry.refusal:
                _check_limits(count + 1, size + entry.size)
            _write_new(folder, path, entry.read())
        except Refused as reason:
            refused.append((entry, str(reason)))
        else:
            count, size = count + 1, size + entry.size
    return refused


def _check_limits(count: int, size: int) -> None:
    if count > MAX_ATTEMPT_FILES:
        raise Refused(f"the attempt has more than {MAX_ATTEMPT_FILES} files")
    if size > MAX_ATTEMPT_BYTES:
        raise Refused(f"the attempt is larger than {MAX_ATTEMPT_BYTES // MIB} MiB")


def _write_new(folder: Path, path: tuple[str, ...], content: bytes) -> None:
    if any(part in ("", ".", "..") for part in path):
        raise Refused("its path leads out of the folder")
    if any(len(part.encode()) > MAX_NAME_BYTES for part in path) or len("/".join(path).encode()) > 1024:
        raise Refused("its name is too long")
    if path[0] == TIMESTAMP_FILE:  # a student must not set their own time
        path = (f"uploaded-{TIMESTAMP_FILE}", *path[1:])
    file = folder.joinpath(*path)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as opened:
            opened.write(content)
    except (FileExistsError, NotADirectoryError) as error:
        raise Refused("another file of the attempt has the same name") from error
