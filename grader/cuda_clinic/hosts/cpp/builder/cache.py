"""Finished builds, kept so that an unchanged program is not compiled again."""

import contextlib
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

_MOST_BUILDS = 200


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def digest_of_files(paths: Iterable[str | Path]) -> str:
    return digest([Path(path).read_bytes() if os.path.isfile(path) else None for path in paths])


@functools.cache
def own_version() -> str:
    """Changes with the code that makes a build or reads one, so that no build outlives its format."""
    package = Path(__file__).parents[1]
    return digest_of_files(
        sorted([*package.glob("builder/*.py"), *package.glob("support/*"), package / "debuginfo.py"])
    )


def folder() -> Path:
    """The user's cache. Where that cannot be written, the worker's own temporary folder serves for one run."""
    wanted = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "cuda-clinic/builds")
    with contextlib.suppress(OSError):
        wanted.mkdir(mode=0o700, parents=True, exist_ok=True)
    return wanted if os.access(wanted, os.W_OK) else Path(tempfile.gettempdir())


def find(key: str) -> Path | None:
    entry = folder() / key
    with contextlib.suppress(OSError):
        os.utime(entry)
        return entry
    return None


@contextlib.contextmanager
def filling(key: str) -> Iterator[Path]:
    """A folder to fill. It appears under its key whole or not at all, however many workers build the same thing."""
    root = folder()
    with contextlib.suppress(OSError):
        for old in sorted(root.iterdir(), key=os.path.getmtime)[:-_MOST_BUILDS]:
            shutil.rmtree(old, ignore_errors=True)
    draft = Path(tempfile.mkdtemp(dir=root, prefix="draft-"))
    try:
        yield draft
        with contextlib.suppress(OSError):
            draft.rename(root / key)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
