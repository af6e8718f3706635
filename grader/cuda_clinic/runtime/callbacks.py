"""Host functions that wait for the work before them in a stream."""

import threading
from collections import deque
from collections.abc import Callable


class Callbacks:
    """A function runs at the program's next CUDA call, or in another thread once the device's time is over.

    The thread is for a program that waits for the function itself, with a flag or a lock, and makes no more calls.
    """

    def __init__(self) -> None:
        self._queued: deque[Callable[[], None]] = deque()
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None

    def add(self, callback: Callable[[], None], seconds: float) -> None:
        self.run()
        if not seconds:
            callback()
            return
        self._queued.append(callback)
        self._timer = threading.Timer(seconds, self._run_queued)
        self._timer.daemon = True
        self._timer.start()

    def run(self) -> None:
        """Returns once no function is queued or running."""
        if self._timer:
            self._timer.cancel()
            self._run_queued()
            self._timer = None

    def _run_queued(self) -> None:
        with self._lock:
            while self._queued:
                self._queued.popleft()()
