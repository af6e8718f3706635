"""Writing files so that a crash loses nothing."""

import os
import threading
from pathlib import Path


def write_atomically(path: Path, content: bytes | str, durable: bool = True) -> None:
    """Readers see the old file or the whole new one, whenever the writer is stopped.

    `durable` also holds that across a power cut, at the price of waiting for the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{os.getpid()}-{threading.get_ident()}")
    try:
        with open(draft, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
