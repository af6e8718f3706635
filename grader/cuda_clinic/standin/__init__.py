"""CuPy's API on the emulator, with CuPy's refusals and the checks that belong to the host's side."""

from cuda_clinic.standin.session import Session, warm

__all__ = ["Session", "warm"]
