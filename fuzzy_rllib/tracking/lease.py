"""Who is writing a sweep. A killed process cannot say that it stopped, so the claim can be checked."""

import socket
import time
from typing import Self

import psutil
from pydantic import BaseModel

from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.experiment import Experiment

RENEW_SECONDS = 30
EXPIRE_SECONDS = 180


class Lease(BaseModel):
    store: str
    """A copy of a store is not being written by whoever writes the original."""
    host: str
    pid: int
    process_started: float
    renewed: float

    @classmethod
    def of_this_process(cls, experiment: Experiment) -> Self:
        process = psutil.Process()
        return cls(
            store=str(experiment.store.folder or ""),
            host=socket.gethostname(),
            pid=process.pid,
            process_started=process.create_time(),
            renewed=time.time(),
        )

    def _is_live(self) -> bool:
        if self.host != socket.gethostname():
            return time.time() - self.renewed < EXPIRE_SECONDS
        try:
            process = psutil.Process(self.pid)
            same_process = abs(process.create_time() - self.process_started) < 2  # the system reuses pids
            return same_process and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


def live_writer(experiment: Experiment) -> Lease | None:
    summary = experiment.entries("summary").get("summary")
    if summary is None or layout.WRITER not in summary.tags:
        return None
    lease = Lease.model_validate_json(summary.tags[layout.WRITER])
    return lease if lease.store == str(experiment.store.folder or "") and lease._is_live() else None
