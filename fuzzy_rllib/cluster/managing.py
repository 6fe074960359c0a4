"""`status`, `logs` and `stop`. They need the cluster's address and token, and no tracking server."""

import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fuzzy_rllib.cluster.attempts import Attempt, attempts_on, cause_of_failure
from fuzzy_rllib.cluster.jobs_api import JobsApi
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.sweep.problems import unknown
from fuzzy_rllib.sweep.reading import parse_sweep, read_text

STOP_SECONDS = 120
"""How long a job may take to close its runs before Ray kills it. Ray's own choice is three."""

_PROGRESS_LINE = re.compile(r"^ *\d+:\d\d  (.*)", re.MULTILINE)
_LOG_BYTES_A_SECOND = 100_000  # Ray sends a log whole, so a long one is fetched less often


def status(name: str | Path | None = None, *, address: str | None = None) -> list[dict[str, Any]]:
    """The latest attempt of every sweep on a cluster, or all attempts of one; oldest first.

    Args:
        name: A sweep's name, its file, or a job's id.
        address: The cluster's dashboard; by default RAY_API_SERVER_ADDRESS.

    Returns:
        What `status --json` prints.
    """
    api = JobsApi(address)
    if name is None:
        shown = list({(each.name, each.store): each for each in attempts_on(api)}.values())
    else:
        shown = _named(api, name)
    return [_row(api, attempt) for attempt in shown]


def logs(name: str | Path, *, address: str | None = None, follow: bool = False) -> Iterator[str]:
    """The lines that a sweep's latest attempt has printed; with `follow`, as they come, until it ends."""
    api = JobsApi(address)
    return _lines(api, _latest(api, name).job, follow)


def stop(name: str | Path, *, address: str | None = None) -> dict[str, Any]:
    """Stop a sweep, and wait until it has closed its runs. Returns its row of `status`."""
    api = JobsApi(address)
    return _row(api, stop_attempts(api, [_latest(api, name)])[0])


def stop_attempts(api: JobsApi, attempts: list[Attempt]) -> list[Attempt]:
    for attempt in attempts:
        if attempt.is_live:
            api.stop(attempt.job)
    deadline = time.monotonic() + 2 * STOP_SECONDS
    while live := [each.job for each in attempts if each.is_live]:
        if time.monotonic() > deadline:
            raise InputError(f"The job {live[0]} was told to stop, but has not. Is the head overloaded?")
        time.sleep(0.5)
        attempts = [Attempt.of(api.job(each.job)) for each in attempts]
    return attempts


def _named(api: JobsApi, name: str | Path) -> list[Attempt]:
    attempts = attempts_on(api)

    def called(wanted: object) -> list[Attempt]:
        return [attempt for attempt in attempts if wanted in (attempt.name, attempt.job)]

    if not called(str(name)) and (path := Path(name)).suffix and path.is_file():
        name = str(parse_sweep(read_text(path), path.name).get("name"))
    if found := called(str(name)):
        return found
    if not attempts:
        raise InputError(f"No sweep has been submitted to {api.address} since its head started.")
    raise InputError(f"{api.address}: {unknown('sweep', str(name), {each.name: 0 for each in attempts})}")


def _latest(api: JobsApi, name: str | Path) -> Attempt:
    attempts = _named(api, name)
    if len(live := [attempt for attempt in attempts if attempt.is_live]) > 1:
        jobs = ", ".join(f"{attempt.job} (on {attempt.store})" for attempt in live)
        raise InputError(f"Several sweeps of that name are running. Name one of their jobs: {jobs}.")
    return (live or attempts)[-1]


def _row(api: JobsApi, attempt: Attempt) -> dict[str, Any]:
    if attempt.state == "failed":
        note = cause_of_failure(api, attempt.job)
    else:
        note = "".join(_PROGRESS_LINE.findall(api.log(attempt.job))[-1:])
    return attempt.model_dump(mode="json") | {"note": note}


def _lines(api: JobsApi, job_id: str, follow: bool) -> Iterator[str]:
    shown = 0
    while True:
        more_to_come = follow and Attempt.of(api.job(job_id)).is_live  # asked first, or the end could be lost
        log = api.log(job_id)
        whole = log.rfind("\n") + 1 if more_to_come else len(log)
        yield from log[shown:whole].splitlines()
        if not more_to_come:
            return
        shown = whole
        time.sleep(1 + len(log) / _LOG_BYTES_A_SECOND)
