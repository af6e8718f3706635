"""Which files a submission has, and a digest of them. Stored records hold these digests, so the method is fixed."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path


def submitted_files(folder: Path) -> list[Path]:
    """The plain files of a submission. Links are not followed: one could lead to the solution or to a classmate."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        found += [Path(parent, name) for name in names]
    return sorted(path for path in found if path.is_file() and not path.is_symlink())


def submission_digest(folder: Path, without: str = "") -> str:
    """`without` names a file to leave out."""
    digest = hashlib.sha256()
    for path in submitted_files(folder):
        if path == folder / without:
            continue
        digest.update(os.fsencode(path.relative_to(folder)) + b"\0")
        digest.update(file_digest(path))
    return digest.hexdigest()


def contents_digest(paths: Iterable[Path]) -> str:
    """The same for the same files under any names."""
    return hashlib.sha256(b"".join(sorted(map(file_digest, paths)))).hexdigest()[:16]


def file_digest(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return b"unreadable"
