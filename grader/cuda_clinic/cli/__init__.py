"""The `clinic` command. Exit status: 0 fine, 1 the work has faults, 2 bad usage or machine trouble, 3 unsupported."""

import io
import sys

from cuda_clinic.errors import ClinicError


def main() -> None:
    # jsonschema would spend seconds compiling this optional package's grammar, for a format that notebooks do not use.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a terminal may not be able to show every name

    from cuda_clinic.cli.app import app
    from cuda_clinic.cli.common import err, print_json

    try:
        app(prog_name="clinic")
    except (ClinicError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        err.print(f"error: {message}")
        if "--json" in sys.argv:
            print_json({"error": message})
        sys.exit(2)
