"""Which files a submission has, and a digest of them. Stored records hold these digests, so the method is fixed."""

import hashlib
import os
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
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError:
            digest.update(b"unreadable")
    return digest.hexdigest()
