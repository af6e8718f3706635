"""`python -m cuda_clinic.hosts.cpp.install` installs NVIDIA's nvcc wheels, unless an nvcc that fits is there."""

import subprocess
import sys

from cuda_clinic.errors import MachineError
from cuda_clinic.hosts.cpp.compiler import INSTALL_WHEELS, find_nvcc


def _problem() -> str | None:
    try:
        find_nvcc()
    except MachineError as error:
        return str(error)
    return None


def main() -> None:
    if _problem():
        print("Installing nvcc, for CUDA C++ programs.", flush=True)
        subprocess.run([*INSTALL_WHEELS, "--quiet", "--upgrade", "--disable-pip-version-check"])
        sys.exit(_problem())


if __name__ == "__main__":
    main()
