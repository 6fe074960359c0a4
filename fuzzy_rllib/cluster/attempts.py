"""A sweep's jobs on a cluster. Each `submit` that is not refused as a twin is one more attempt."""

import hashlib
import re
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel

from fuzzy_rllib.cluster.jobs_api import JobsApi

State = Literal["pending", "running", "finished", "failed", "stopped"]

_NAME, _STORE, _NUMBER = "fuzzy_rllib.sweep", "fuzzy_rllib.store", "fuzzy_rllib.attempt"


class Attempt(BaseModel):
    name: str
    store: str
    attempt: int
    job: str
    state: State = "pending"
    exit_status: int | None = None
    submitted: datetime | None = None
    ended: datetime | None = None

    @classmethod
    def numbered(cls, name: str, store: str, attempt: int) -> Self:
        """Its id follows from these alone, and Ray refuses an id twice: of two at once, one is queued."""
        readable = re.sub(r"[^A-Za-z0-9]+", "-", name)[:32].strip("-") or "sweep"
        digest = hashlib.sha256(repr((name, store)).encode()).hexdigest()[:6]
        return cls(name=name, store=store, attempt=attempt, job=f"{readable}-{digest}-{attempt}")

    @classmethod
    def of(cls, job: dict[str, Any]) -> Self:
        def moment(milliseconds: int | None) -> datetime | None:
            return datetime.fromtimestamp(milliseconds // 1000, UTC) if milliseconds else None

        return cls(
            name=job["metadata"][_NAME],
            store=job["metadata"][_STORE],
            attempt=job["metadata"][_NUMBER],
            job=job["submission_id"],
            state="finished" if job["status"] == "SUCCEEDED" else job["status"].lower(),
            exit_status=job["driver_exit_code"],
            submitted=moment(job["start_time"]),
            ended=moment(job["end_time"]),
        )

    @property
    def metadata(self) -> dict[str, str]:
        return {_NAME: self.name, _STORE: self.store, _NUMBER: str(self.attempt)}

    @property
    def is_live(self) -> bool:
        return self.state in ("pending", "running")


def attempts_on(api: JobsApi) -> list[Attempt]:
    """Of every sweep, oldest first."""
    ours = [job for job in api.jobs() if job["submission_id"] and _NAME in (job["metadata"] or {})]
    return [Attempt.of(job) for job in sorted(ours, key=lambda job: job["start_time"])]


def cause_of_failure(api: JobsApi, job_id: str) -> str:
    job = api.job(job_id)
    if (status := job["driver_exit_code"]) is None:  # Ray could not start the job, or lost it
        return (job["message"] or "").partition("\n")[0]
    if status < 0:
        return f"The job was killed by signal {-status}. Submit the sweep again to train the rest."
    log = api.log(job_id)
    if errors := re.findall(r"^Error: (.*(?:\n.+)?)", log, re.MULTILINE):
        return errors[-1]
    return log.strip().rpartition("\n")[2]
