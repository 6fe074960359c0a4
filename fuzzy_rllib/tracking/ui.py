"""MLflow's UI on a store folder: on loopback, in this one process, with no job runner."""

import os
import socket
from collections.abc import Callable

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.store import Store


def serve(store: Store, port: int, announce: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. `announce` gets the address of the latest sweep, once the port is listening."""
    if store.folder is None:
        raise InputError(f"{store} is a tracking server and has its own UI: open that address in a browser.")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise InputError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from error
    with listener:
        store.follow_move()

        import uvicorn
        from mlflow.server import constants

        # `mlflow server` passes these to its workers. Being the one worker, this process leaves none behind.
        os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = store.uri
        os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = store.uri
        os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = (store.folder / layout.ARTIFACTS).as_uri()
        os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
        from mlflow.server.fastapi_app import app

        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/{_latest_sweep_page(store)}")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])


def _latest_sweep_page(store: Store) -> str:
    is_sweep = f"tags.`{layout.FORMAT}` = '{layout.FORMAT_VERSION}'"
    latest = store.client.search_experiments(
        filter_string=is_sweep, order_by=["creation_time DESC"], max_results=1
    )
    return f"#/experiments/{latest[0].experiment_id}/runs" if latest else ""
