"""What a submitted job does on the head: the checks that only the cluster can make, and then `run`."""

import json
import os
from pathlib import Path
from typing import Any

from fuzzy_rllib.cluster.request import Request
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.execution.cluster_pool import ClusterPool
from fuzzy_rllib.execution.software import differences, software
from fuzzy_rllib.execution.surroundings import return_home
from fuzzy_rllib.tracking import database, layout
from fuzzy_rllib.tracking.store import Store

_LOGIN = [f"MLFLOW_TRACKING_{part}" for part in ("URI", "USERNAME", "PASSWORD", "TOKEN")]


def take_request(address: str) -> Request:
    """Read it from the head's memory, where it then no longer is."""
    import ray

    head = ray._raylet.GcsClient(address=os.environ["RAY_ADDRESS"])
    if (text := head.internal_kv_get(address.encode(), None)) is None:
        raise InputError("The job's request has expired or was used before. Submit the sweep again.")
    head.internal_kv_del(address.encode(), False, None)
    ours, theirs = software()["fuzzy-rllib"], json.loads(text)["software"]["fuzzy-rllib"]
    if ours != theirs:  # first, since another release may write other requests
        raise InputError(f"The head has fuzzy-rllib {ours}, but the client has {theirs}. Install the same.")
    return Request.model_validate_json(text)


def store_of(request: Request) -> Store:
    return_home()
    if request.witness and not Path(request.witness).exists():
        raise InputError(
            "The head is another machine, and cannot reach the folder for results. Name a tracking server"
            " with --tracking-uri or MLFLOW_TRACKING_URI; `fuzzy-rllib server` starts one."
        )
    for name in _LOGIN:  # the head's own are someone else's, and meant for some other server
        os.environ.pop(name, None)
    os.environ.update(request.variables)
    if request.database and request.database.name != layout.DATABASE:
        return Store(tracking_uri=database.uri_of(request.database))
    return Store(request.database and request.database.parent)


def carry_out(request: Request, store: Store) -> dict[str, Any]:
    """Returns what `run` does."""
    if odd := differences(software(), request.software):
        print(f"Warning: the cluster has {odd[0]} and the client {odd[1]}, so their results may differ.")
    with ClusterPool(request.cpus) as pool:
        from fuzzy_rllib.running.completing import complete

        if not store.folder:
            _check_server(store)
        sweep = Path(request.sweep).absolute()
        _check_code(request, sweep)
        return complete(sweep, request.overrides, store, pool, False, lambda: print(request.acceptance))


def _check_server(store: Store) -> None:
    from fuzzy_rllib.tracking.connecting import ignore_credentials_file

    ignore_credentials_file()  # as with the head's variables
    store.check()


def _check_code(request: Request, sweep: Path) -> None:
    from fuzzy_rllib.cluster.shipping import Shipment
    from fuzzy_rllib.sweep.planning import make_plan

    try:
        digests = Shipment.of(make_plan(sweep, request.overrides), sweep).digests
    except InputError as error:
        cause = " ".join(str(error).splitlines())
        raise InputError(
            f"{cause}\nOnly the sweep file and your modules are shipped. Libraries and data files that they"
            " use must be on every node."
        ) from None
    if odd := sorted(name for name, _ in digests.items() ^ request.code.items()):
        raise InputError(f"{odd[0]} is not the same here as on the client. Install the same release of it.")
