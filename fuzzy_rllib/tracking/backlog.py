"""What waits to be stored, and the thread that stores it in order."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from fuzzy_rllib.tracking.faults import StoreError

Job = Callable[[], None]

MOST_BYTES = 64 * 2**20
CHORE_SECONDS = 5.0
_JOB_BYTES = 500
_GROUP_SECONDS = 0.5
_CHORE_SHARE = 0.1  # of the thread's time, however many runs are in training and however slow the store is


class Backlog:
    """Bounded: when it is full, `put` waits, and so does the training that would add to it."""

    def __init__(
        self, chore: Job, together: Callable[[], AbstractContextManager[None]] = nullcontext
    ) -> None:
        """`chore` is done between jobs, every few seconds. Jobs that wait are done in groups, `together`."""
        self.fault: Exception | None = None
        """The first error. After a `StoreError`, jobs are dropped: each would meet it again."""
        self._chore, self._chore_due = chore, time.monotonic() + CHORE_SECONDS
        self._jobs: deque[tuple[Job, int]] = deque()
        self._unfinished = 0
        self._together = together
        self._bytes = 0
        self._last_job: Job | None = None
        self._changed = threading.Condition()
        threading.Thread(target=self._work, name="mlflow-writer", daemon=True).start()

    def put(self, job: Job, size: int = 0) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._bytes < MOST_BYTES)
            self._jobs.append((job, size + _JOB_BYTES))
            self._count(1, size + _JOB_BYTES)

    def catch_up(self, timeout: float | None = None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._unfinished, timeout)

    def close(self, last_job: Job) -> None:
        """The last job is tried even after a `StoreError`."""
        with self._changed:
            self._last_job = last_job
            self._count(1, 0)

    def _count(self, jobs: int, size: int) -> None:
        with self._changed:
            self._unfinished += jobs
            self._bytes += size
            self._changed.notify_all()

    def _work(self) -> None:
        while self._last_job is None or self._jobs:
            if time.monotonic() >= self._chore_due:
                self._do_chore()
            with self._changed:
                self._changed.wait_for(
                    lambda: self._jobs or self._last_job, max(self._chore_due - time.monotonic(), 0.01)
                )
            self._do_waiting_jobs()
        with self._noting_faults():
            self._last_job()
        self._count(-1, 0)

    def _do_waiting_jobs(self) -> None:
        sizes, deadline = [], time.monotonic() + _GROUP_SECONDS
        with self._noting_faults(), self._together():
            while self._jobs and time.monotonic() < deadline:
                job, size = self._jobs.popleft()
                sizes.append(size)
                self._attempt(job)
        self._count(-len(sizes), -sum(sizes))

    def _do_chore(self) -> None:
        began = time.monotonic()
        with self._noting_faults(), self._together():
            self._attempt(self._chore)
        pause = min((time.monotonic() - began) / _CHORE_SHARE, 12 * CHORE_SECONDS)
        self._chore_due = time.monotonic() + max(pause, CHORE_SECONDS)

    def _attempt(self, job: Job) -> None:
        if not isinstance(self.fault, StoreError):
            with self._noting_faults():
                job()

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except StoreError as fault:
            self.fault = self.fault if isinstance(self.fault, StoreError) else fault
        except Exception as fault:  # the other runs' results are still worth storing
            self.fault = self.fault or fault
