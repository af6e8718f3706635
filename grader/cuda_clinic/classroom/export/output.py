"""Writes a file that the instructor named, whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cuda_clinic.errors import ClinicError


@contextmanager
def replacing(output: Path) -> Iterator[Path]:
    """Gives the path to write to. It takes the place of `output` only if the block ends well.

    The draft's name is fixed, so that the next run removes one that a killed run left.
    """
    if output.is_dir():
        raise ClinicError(f"{output} is a folder. Give --output the name of a file.")
    is_stream = output.exists() and not output.is_file()  # such as /dev/stdout, which must not be replaced
    target = output if is_stream else output.resolve()
    draft = output if is_stream else target.with_name(f".{target.name[:50]}.draft")
    try:
        yield draft
        if not is_stream:
            draft.replace(target)
    except OSError as error:
        raise ClinicError(f"Cannot write {output}: {error.strerror}. Mend that, or choose another --output.") from error
    finally:
        if not is_stream:
            with suppress(OSError):
                draft.unlink()
