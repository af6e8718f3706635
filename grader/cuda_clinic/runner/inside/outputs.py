"""Turn what an answer returned into plain arrays, which are all that the judge ever sees of it."""

from typing import Any

import numpy as np

from cuda_clinic.runner.inside.sessions import Session
from cuda_clinic.runner.job import MAX_OUTPUT_BYTES, Job


class BadResult(Exception):
    """The answer gave nothing that can be compared. The message is for the student."""


def _on_host(value: Any, session: Session) -> Any:
    if isinstance(value, list | tuple):
        return [_on_host(item, session) for item in value]
    if isinstance(value, np.ndarray):
        session.graded(value)
    elif hasattr(value, "__cuda_array_interface__"):
        session.graded(value)
        return value.get()
    return value


def _plain(value: Any, what: str, session: Session) -> np.ndarray:
    on_host = _on_host(value, session)
    try:
        array = np.array(on_host)
    except ValueError:
        raise BadResult(f"{what} rows of different lengths, where an array was expected.") from None
    if array.dtype.hasobject or array.dtype.kind in "SUMm":
        kind = "None" if value is None else f"a {type(value).__name__}"
        raise BadResult(f"{what} {kind}, where an array or a number was expected.")
    if array.nbytes > MAX_OUTPUT_BYTES:
        raise BadResult(f"{what} an array of shape {array.shape}, far larger than expected.")
    return array


def plain_outputs(result: Any, job: Job, session: Session) -> dict[str, np.ndarray]:
    returned = f"`{job.function}` returned"
    if len(job.outputs) == 1:
        return {job.outputs[0]: _plain(result, returned, session)}
    if not isinstance(result, tuple | list) or len(result) != len(job.outputs):
        raise BadResult(f"`{job.function}` must return {len(job.outputs)} values: {', '.join(job.outputs)}.")
    pairs = zip(job.outputs, result, strict=True)
    return {name: _plain(value, f"For `{name}`, {returned}", session) for name, value in pairs}
