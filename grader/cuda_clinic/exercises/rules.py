"""Conditions for a `Rule` that more than one lesson needs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cuda_clinic.trace import Trace

LARGE_INPUT = 100  # elements; a smaller input may rightly keep only a few threads busy
MANY_THREADS = 8


def shares_the_work(trace: Trace, inputs: Mapping[str, Any]) -> bool:
    """Whether many threads read, or many write, some array of a large problem."""
    return max(np.size(value) for value in inputs.values()) < LARGE_INPUT or any(
        np.unique(threads[threads >= 0]).size >= MANY_THREADS
        for launch in trace.launches
        for touches in launch.touches
        for threads in (touches.first_reader, touches.first_writer)
    )
