"""`submit`: check a sweep here, hand it to a cluster, and wait until it has passed the checks there."""

import os
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import urlsplit

from fuzzy_rllib.cluster.attempts import Attempt, attempts_on, cause_of_failure
from fuzzy_rllib.cluster.jobs_api import JobExistsError, JobsApi, is_loopback
from fuzzy_rllib.cluster.managing import STOP_SECONDS
from fuzzy_rllib.cluster.request import Request
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.execution.pool import usable_cpus
from fuzzy_rllib.execution.software import software
from fuzzy_rllib.execution.surroundings import FOR_WORKERS
from fuzzy_rllib.sweep.reading import locate
from fuzzy_rllib.tracking.store import Store

_NOT_INSTALLED = re.compile("No module named fuzzy_rllib|No such command 'cluster'|python: not found")


def submit(
    sweep: str | Path,
    overrides: Sequence[str] = (),
    *,
    address: str | None = None,
    cpus: int | None = None,
    store: str | Path | None = None,
    tracking_uri: str | None = None,
) -> dict[str, Any]:
    """Run a sweep as a job on a Ray cluster. Returns once it is under way, after which this machine may go.

    A sweep that is still running there, and one that fails a check, raise `InputError`.

    Args:
        sweep: A path, or the name of a shipped sweep.
        overrides: `KEY=VALUE` strings, as for `--set`.
        address: The cluster's dashboard; by default RAY_API_SERVER_ADDRESS.
        cpus: The most cores to train on; by default all that the cluster has or can start.
        store: A folder, which only a cluster on this machine can use.

    Returns:
        What `submit --json` prints.
    """
    api, place = JobsApi(address), Store(store, tracking_uri)
    usable_cpus(cpus)
    _check_store(place, api)
    _check_ray(api)
    # Only now, so that a wrong address or token is told before torch has loaded.
    from fuzzy_rllib.cluster.shipping import Shipment
    from fuzzy_rllib.running.resuming import INTERVAL_VARIABLE
    from fuzzy_rllib.sweep.planning import make_plan

    plan = make_plan(sweep, overrides)
    attempt = _next_attempt(api, plan.name, str(place))
    shipment = Shipment.of(plan, path := locate(sweep))
    pace = {name: value for name, value in os.environ.items() if name == INTERVAL_VARIABLE}
    with _witness(place) as witness:
        request = Request(
            software=software(),
            sweep=path.name,
            overrides=list(overrides),
            cpus=cpus,
            code=shipment.digests,
            variables=pace | ({} if place.folder else place.environment()),
            database=place.database,
            witness=witness,
        )
        _queue(api, attempt, request, shipment.zipped())
        unreachable = _trouble_from_here(place)  # while the job starts
        warnings = _await_acceptance(api, attempt, request)
    return Attempt.of(api.job(attempt.job)).model_dump(mode="json") | {
        "address": api.address,
        "runs": sum(len(variant.runs) for variant in plan.variants),
        "files": sorted(shipment.files),
        "warnings": warnings + unreachable,
    }


def _check_store(store: Store, api: JobsApi) -> None:
    if api.is_loopback:
        return
    if store.folder:
        raise InputError(
            f"Results would go to the folder {store}, which the cluster cannot reach. Name a tracking server"
            " with --tracking-uri or MLFLOW_TRACKING_URI; `fuzzy-rllib server` starts one."
        )
    if is_loopback(urlsplit(store.uri).hostname or ""):
        raise InputError(
            f"On the cluster, {store} would mean the head itself. Give the tracking server's address on the"
            " network; `fuzzy-rllib server --host ADDRESS` listens there."
        )


def _check_ray(api: JobsApi) -> None:
    if (theirs := api.ray_version()) != (ours := software()["ray"]):
        raise InputError(f"The cluster runs Ray {theirs}, but fuzzy-rllib needs {ours}. {_how_to_install()}")


def _how_to_install() -> str:
    return (
        f"Install fuzzy-rllib[cluster] {software()['fuzzy-rllib']} on every node, and start Ray from there."
    )


def _next_attempt(api: JobsApi, name: str, store: str) -> Attempt:
    earlier = [each for each in attempts_on(api) if (each.name, each.store) == (name, store)]
    if live := next((each for each in earlier if each.is_live), None):
        raise _already_running(api, live)
    return Attempt.numbered(name, store, max((each.attempt for each in earlier), default=0) + 1)


def _already_running(api: JobsApi, attempt: Attempt) -> InputError:
    job = shlex.join([attempt.job, "--address", api.address])
    return InputError(
        f"The sweep {attempt.name!r} is already running there, as the job {attempt.job}.\n"
        f"Follow it with `fuzzy-rllib logs {job} --follow`, or `stop` it first to submit a change."
    )


@contextmanager
def _witness(store: Store) -> Iterator[str | None]:
    """A loopback address may be a tunnel to another machine, which has no such folder, or another one."""
    if store.folder is None:
        yield None
        return
    beside = next(path for path in (store.folder, *store.folder.parents) if path.is_dir())
    try:
        witness = NamedTemporaryFile(dir=beside, prefix=".submitting-")  # noqa: SIM115 - entered below
    except OSError as error:
        raise InputError(f"Cannot keep a store at {store}: {error.strerror}.") from None
    with witness:
        yield witness.name


def _queue(api: JobsApi, attempt: Attempt, request: Request, files: bytes) -> None:
    variables = FOR_WORKERS | {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)}
    request_address = api.upload(request.model_dump_json().encode())
    try:
        api.submit(
            attempt.job,
            runtime_env={"working_dir": api.upload(files), "env_vars": variables},
            entrypoint=f"exec python -m fuzzy_rllib cluster job {request_address}",
            metadata=attempt.metadata,
        )
    except JobExistsError:
        raise _already_running(api, attempt) from None


def _trouble_from_here(store: Store) -> list[str]:
    """The head's view decides: a server's name may well resolve only inside the cluster."""
    try:
        if not store.folder:
            store.check()
    except InputError as error:
        return [f"The cluster reaches the tracking server, but this machine does not. {error}"]
    return []


def _await_acceptance(api: JobsApi, attempt: Attempt, request: Request) -> list[str]:
    """Returns the job's warnings."""
    try:
        while True:
            is_live = Attempt.of(api.job(attempt.job)).is_live
            before, accepted, _ = api.log(attempt.job).partition(request.acceptance)
            if accepted:
                return re.findall(r"^(?: *\d+:\d\d  )?Warning: (.*)", before, re.MULTILINE)
            if not is_live:
                break
            time.sleep(0.5)
    except KeyboardInterrupt:
        with suppress(InputError):
            api.stop(attempt.job)
        raise
    if _NOT_INSTALLED.search(before):
        raise InputError(f"The `python` of the cluster's head lacks this fuzzy-rllib. {_how_to_install()}")
    raise InputError(f"On the cluster: {cause_of_failure(api, attempt.job)}")
