"""MLflow's UI on a store folder: on loopback, in this one process, with no job runner."""

import logging
import os
import socket
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvicorn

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
        app = _application(store.uri, store.folder)
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/{_latest_sweep_page(store)}")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])


def _application(uri: str, folder: Path) -> Any:
    """What a worker of `mlflow server` serves. Being the one worker, this process leaves none behind."""
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = os.environ["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    from mlflow.server import constants

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = (folder / layout.ARTIFACTS).as_uri()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "starlette.middleware.wsgi is deprecated")
        from mlflow.server.assistant.api import assistant_router

        assistant_router.routes.clear()  # MLflow's chat assistant runs commands and calls outside services
        from mlflow.server.fastapi_app import app
    # The browser asks for a presigned address before each download, and does well without one.
    logging.getLogger("mlflow.server.handlers").addFilter(
        lambda record: "presigned" not in record.getMessage()
    )
    return app


def _latest_sweep_page(store: Store) -> str:
    is_sweep = f"tags.`{layout.FORMAT}` = '{layout.FORMAT_VERSION}'"
    newest = ["creation_time DESC"]
    for latest in store.client.search_experiments(max_results=1, filter_string=is_sweep, order_by=newest):
        return layout.ui_page(latest.experiment_id, with_scores=layout.SCORES_VIEW in latest.tags)
    return ""
