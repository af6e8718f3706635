"""What each part of the proof reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Doubt:
    """Why the kernels seem not to have done the work. If `certain`, the answer fails; if not, it is unchecked."""

    message: str
    certain: bool = True
