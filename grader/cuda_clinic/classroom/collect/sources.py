"""The files in a zip or a folder, behind one interface, and the limits on what is taken from them."""

import contextlib
import functools
import lzma
import os
import re
import shutil
import stat
import tempfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO

from cuda_clinic.errors import ClinicError
from cuda_clinic.text import decode

MIB = 1 << 20
MAX_FILE_BYTES = 50 * MIB
MAX_ATTEMPT_BYTES = 100 * MIB
MAX_ATTEMPT_FILES = 200
MAX_NAME_BYTES = 255
MAX_DEPTH = 12
UNREADABLE_LETTER = "\ufffd"
TOO_LARGE = "it is larger than"
LITTER = {"__macosx", ".ipynb_checkpoints", "__pycache__", ".git", ".ds_store", "thumbs.db", "desktop.ini"}
ZIP_UTF8_FLAG = 0x800
ZIP_ENCRYPTED_FLAG = 0x1
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, NotImplementedError, ValueError)


class Refused(Exception):
    """One entry cannot be taken. The message says why."""


@dataclass(frozen=True)
class Entry:
    parts: tuple[str, ...]
    size: int
    # When the file, then its zip, was last written. This can order two downloads, but is no time of submission.
    written: tuple[float, float]
    open: Callable[[], IO[bytes]]
    refusal: str = ""
    owner: int | None = None  # the user who owns it, in a folder

    @property
    def name(self) -> str:
        return "/".join(self.parts)

    def read(self) -> bytes:
        if self.refusal:
            raise Refused(self.refusal)
        try:
            with self.open() as file:
                content = file.read(min(self.size, MAX_FILE_BYTES) + 1)
        except READ_ERRORS as error:
            raise Refused(f"it cannot be read ({error})") from error
        if len(content) != self.size:
            raise Refused("its size is not the stated one")
        return content


@contextlib.contextmanager
def open_source(path: Path, names_encoding: str | None = None) -> Iterator[list[Entry]]:
    """Every file of a zip or a folder, without the litter that desktops and Jupyter leave."""
    if path.is_dir():
        yield [entry for entry in _walk(path, ()) if not any(map(_is_litter, entry.parts))]
        return
    with _open_zip(path, str(path)) as archive:
        yield _zip_entries(archive, path.stat().st_mtime, names_encoding)


@contextlib.contextmanager
def open_inner_zip(entry: Entry, names_encoding: str | None = None) -> Iterator[list[Entry]]:
    """The files of a zip that is itself an entry. It may be a whole download, so the limit on one file is waived."""
    with tempfile.TemporaryFile() as copy:
        try:
            with entry.open() as file:
                shutil.copyfileobj(file, copy)
        except READ_ERRORS as error:
            raise ClinicError(
                f"Cannot take {entry.name} out: {error}. Unpack it yourself, and collect that."
            ) from error
        with _open_zip(copy, entry.name) as archive:
            yield _zip_entries(archive, max(entry.written), names_encoding)


def _open_zip(file: Path | IO[bytes], name: str) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except OSError as error:
        raise ClinicError(f"Cannot read {name}: {error.strerror}. Give a zip or a folder of submissions.") from error
    except READ_ERRORS as error:
        raise ClinicError(
            f"{name} is not a zip, or its download was cut short. Download it again, or give a folder of submissions."
        ) from error


def _zip_entries(archive: zipfile.ZipFile, saved: float, names_encoding: str | None) -> list[Entry]:
    files = (info for info in archive.infolist() if not info.filename.endswith(("/", "\\")))
    entries = (_zipped(archive, info, saved, names_encoding) for info in files)
    return [entry for entry in entries if not any(map(_is_litter, entry.parts))]


def _is_litter(part: str) -> bool:
    return part.lower() in LITTER or part.startswith("._")


def _printable(name: str) -> str:
    """One spelling for accents, and nothing that a terminal would obey or a database refuse."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", unicodedata.normalize("NFC", name))


def _refusal(parts: tuple[str, ...], mode: int, size: int) -> str:
    if stat.S_ISLNK(mode):
        return "it is a link"
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG):
        return "it is not an ordinary file"
    if size > MAX_FILE_BYTES:
        return f"{TOO_LARGE} {MAX_FILE_BYTES // MIB} MiB"
    if len(parts) > MAX_DEPTH:
        return f"it is more than {MAX_DEPTH} folders deep"
    return ""


def _zipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo, saved: float, names_encoding: str | None) -> Entry:
    name = info.filename
    if not info.flag_bits & ZIP_UTF8_FLAG:
        # Canvas and macOS write UTF-8 without saying so. Windows writes a code page, which a name is too short to show.
        raw = name.encode("cp437", errors="replace")
        name = decode(raw, names_encoding).text if names_encoding else raw.decode(errors="replace")
    name = _printable(name).replace("\\", "/")
    parts = tuple(part for part in name.split("/") if part not in ("", ".")) or ("unnamed",)
    if ".." in parts or re.match("/|[A-Za-z]:/", name):
        refusal = "its path leads out of the folder"
    elif info.flag_bits & ZIP_ENCRYPTED_FLAG:
        refusal = "it is encrypted"
    else:
        refusal = _refusal(parts, info.external_attr >> 16, info.file_size)
    try:
        written = datetime(*info.date_time).timestamp()
    except ValueError:
        written = 0.0
    return Entry(parts, info.file_size, (written, saved), functools.partial(archive.open, info), refusal)


def _open_without_following(path: str) -> IO[bytes]:
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def _walk(folder: Path, above: tuple[str, ...]) -> Iterator[Entry]:
    try:
        children = [(child, child.stat(follow_symlinks=False)) for child in os.scandir(folder)]
    except OSError as error:
        if not above:
            raise ClinicError(f"Cannot read {folder}: {error.strerror}. Check its permissions.") from error
        opener = functools.partial(_open_without_following, str(folder))
        yield Entry(above, 0, (0, 0), opener, f"it cannot be read ({error.strerror})")
        return
    for child, status in sorted(children, key=lambda pair: pair[0].name):
        parts = (*above, _printable(child.name))
        if stat.S_ISDIR(status.st_mode) and len(parts) <= MAX_DEPTH:
            if not _is_litter(child.name):
                yield from _walk(Path(child.path), parts)
            continue
        opener = functools.partial(_open_without_following, child.path)
        refusal = _refusal(parts, status.st_mode, status.st_size)
        yield Entry(parts, status.st_size, (status.st_mtime, 0), opener, refusal, status.st_uid)
