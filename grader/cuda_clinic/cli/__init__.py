"""The `clinic` command. Exit status: 0 fine, 1 the work has faults, 2 bad usage or machine trouble, 3 unsupported."""

import sys

from cuda_clinic.errors import ClinicError


def main() -> None:
    from cuda_clinic.cli.app import app
    from cuda_clinic.cli.common import err, print_json

    try:
        app(prog_name="clinic")
    except (ClinicError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and named else str(error)
        err.print(f"error: {message}")
        if "--json" in sys.argv:
            print_json({"error": message})
        sys.exit(2)
