"""Small things that the work folder remembers between sessions: predictions made, and the notebook last used.

None of them is worth an error, so a file that cannot be read or written only means that they are forgotten.
"""

from contextlib import suppress
from typing import Any

from cuda_clinic.errors import ClinicError
from cuda_clinic.notebook.work.folder import DamagedRecord, WorkFolder, read_record, write_record

VERSION = 1
FILE = "memory.json"
LAST_NOTEBOOK = "notebook"


def _entries(work: WorkFolder) -> dict[str, Any]:
    try:
        return read_record(work.state / FILE, VERSION)
    except DamagedRecord:
        return {}


def recall(work: WorkFolder, key: str) -> str:
    """Empty when nothing is remembered under `key`."""
    with suppress(ClinicError, OSError):
        return str(_entries(work).get(key, ""))
    return ""


def remember(work: WorkFolder, key: str, value: str) -> None:
    if recall(work, key) != value:
        with suppress(ClinicError), work.locked():
            write_record(work.state / FILE, VERSION, {**_entries(work), key: value})
