"""MLflow's web application in this one process: no job runner, AI gateway, assistant or telemetry."""

import logging
import os
import socket
import warnings
from pathlib import Path
from typing import Any

import uvicorn

from fuzzy_rllib.errors import InputError


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise InputError(
            f"Cannot listen on port {port} of {host}: {cause}. Choose another with --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms
    return listener


def prepare(database_url: str, artifact_root: str) -> None:
    """What `mlflow server` does for its workers. It must come before MLflow's application is imported."""
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = os.environ["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    from mlflow.server import constants

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = database_url
    os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = database_url
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifact_root
    warnings.filterwarnings("ignore", "starlette.middleware.wsgi is deprecated")
    from mlflow.server.assistant.api import assistant_router

    assistant_router.routes.clear()  # MLflow's chat assistant runs commands and calls outside services
    # The browser asks for a presigned address before each download, and does well without one.
    logging.getLogger("mlflow.server.handlers").addFilter(
        lambda record: "presigned" not in record.getMessage()
    )


def configure(app: Any, certificate: Path | None = None, key: Path | None = None) -> uvicorn.Config:
    config = uvicorn.Config(
        app,
        log_level="warning",
        lifespan="off",  # MLflow's only tidies up after its assistant and job runner
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    try:
        config.load()
    except OSError as error:
        raise InputError(
            f"Cannot use {certificate} and {key} as a certificate and its key: {error}"
        ) from None
    return config


def serve(config: uvicorn.Config, listener: socket.socket) -> None:
    """Until Ctrl-C or SIGTERM, which is then raised again."""
    uvicorn.Server(config).run([listener])
