"""What waits to be stored, and the thread that stores it in order."""

import threading
import time
from collections import deque
from collections.abc import Callable

from fuzzy_rllib.tracking.faults import StoreError

Job = Callable[[], None]

MOST_BYTES = 64 * 2**20
CHORE_SECONDS = 5.0
_JOB_BYTES = 500
_CHORE_SHARE = 0.1  # of the thread's time, however many runs are in training and however slow the store is


class Backlog:
    """Bounded: when it is full, `put` waits, and so does the training that would add to it."""

    def __init__(self, chore: Job) -> None:
        """`chore` is done between jobs, every few seconds."""
        self.fault: Exception | None = None
        """The first error. After a `StoreError`, jobs are dropped: each would meet it again."""
        self._chore, self._chore_due = chore, time.monotonic() + CHORE_SECONDS
        self._jobs: deque[tuple[Job, int]] = deque()  # the first stays until it is done
        self._bytes = 0
        self._closed = False
        self._changed = threading.Condition()
        threading.Thread(target=self._work, name="mlflow-writer", daemon=True).start()

    def put(self, job: Job, size: int = 0) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._bytes < MOST_BYTES)
            self._append(job, size + _JOB_BYTES)

    def catch_up(self, timeout: float | None = None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._jobs, timeout)

    def close(self, last_job: Job) -> None:
        """The last job is tried even after a `StoreError`."""
        with self._changed:
            self._closed = True
            self._append(last_job, 0)

    def _append(self, job: Job, size: int) -> None:
        self._jobs.append((job, size))
        self._bytes += size
        self._changed.notify_all()

    def _work(self) -> None:
        while True:
            if not self._closed and time.monotonic() >= self._chore_due:
                self._do_chore()
            with self._changed:
                if not self._changed.wait_for(
                    lambda: self._jobs, max(self._chore_due - time.monotonic(), 0.01)
                ):
                    continue
                (job, size), is_last = self._jobs[0], self._closed and len(self._jobs) == 1
            self._attempt(job, insist=is_last)
            with self._changed:
                self._jobs.popleft()
                self._bytes -= size
                self._changed.notify_all()
            if is_last:
                return

    def _do_chore(self) -> None:
        began = time.monotonic()
        self._attempt(self._chore)
        pause = min((time.monotonic() - began) / _CHORE_SHARE, 12 * CHORE_SECONDS)
        self._chore_due = time.monotonic() + max(pause, CHORE_SECONDS)

    def _attempt(self, job: Job, insist: bool = False) -> None:
        if insist or not isinstance(self.fault, StoreError):
            try:
                job()
            except Exception as fault:  # the other runs' results may still be worth storing
                self.fault = self.fault or fault
