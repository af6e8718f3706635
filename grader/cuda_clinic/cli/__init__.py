"""The `clinic` command. Exit status: 0 fine, 1 the work has faults, 2 bad usage or machine trouble, 3 unsupported."""

import io
import itertools
import json
import os
import sys
from typing import NoReturn

from cuda_clinic.errors import ClinicError


def main() -> None:
    # jsonschema would spend seconds compiling this optional package's grammar, for a format that notebooks do not use.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a terminal may not be able to show every name
    try:
        _run()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(2)
    except ClinicError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except ModuleNotFoundError as error:
        _fail(f"{sys.executable} has no module `{error.name}`. Install CUDA Clinic there, with its dependencies.")


def _run() -> None:
    from cuda_clinic.cli.app import app

    try:
        app(prog_name="clinic")
    except SystemExit as ending:
        # The parser has shown its complaint already. Its class is private in some versions of Typer.
        if complaint := getattr(ending.__context__, "format_message", None):
            _print_json_error(complaint())
        raise
    finally:
        sys.stdout.flush()


def _print_json_error(message: str) -> None:
    if "--json" in itertools.takewhile(lambda word: word != "--", sys.argv):
        print(json.dumps({"error": message}, indent=2))


def _fail(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    _print_json_error(message)
    sys.exit(2)
