"""Runs a lesson's checks side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Progress = Callable[[int, int], None]  # told how many checks are done, and of how many

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def run_all(
    check: Callable[[_Item], _Result], items: Sequence[_Item], jobs: int, progress: Progress | None
) -> list[_Result]:
    """The result for each item, in order, with `jobs` running at once."""
    results = []
    pool = ThreadPoolExecutor(jobs)
    try:
        for result in pool.map(check, items):
            results.append(result)
            if progress:
                progress(len(results), len(items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # after an interrupt, closing the runner ends the rest
    return results
