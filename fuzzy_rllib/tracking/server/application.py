"""What the team server serves: MLflow with its login and proxied artifacts."""

import logging
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.credentials import ADMIN_PASSWORD, hide, keep_secret
from fuzzy_rllib.tracking.faults import is_full_disk
from fuzzy_rllib.tracking.server import hosting

_PROXIED = "mlflow-artifacts:/"


def build(database_url: str, artifacts: Path, first_password: Callable[[], str]) -> ASGIApp:
    """`first_password` is asked only while the database has no administrator."""
    keep_secret(os.environ.pop(ADMIN_PASSWORD, None))
    os.environ |= {
        "_MLFLOW_SGI_NAME": "uvicorn",
        "MLFLOW_AUTH_CONFIG_PATH": str(Path(__file__).with_name("login.ini")),
        "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(32),
        # MLflow's list keeps other sites from reaching a server that has no login, by rebinding their name.
        "MLFLOW_SERVER_ALLOWED_HOSTS": "*",
    }
    hosting.prepare(database_url, _PROXIED)
    from mlflow.exceptions import MlflowException
    from mlflow.server import auth, constants, handlers

    from fuzzy_rllib.tracking.server.calls import add_calls

    os.environ[constants.SERVE_ARTIFACTS_ENV_VAR] = "true"
    os.environ[constants.ARTIFACTS_DESTINATION_ENV_VAR] = artifacts.as_uri()
    logging.getLogger(auth.__name__).addFilter(lambda record: "experimental" not in record.getMessage())
    try:
        handlers.initialize_backend_stores(database_url, database_url, _PROXIED)
    except MlflowException as error:  # such as a schema that another release of MLflow wrote
        raise InputError(f"Cannot open the database: {hide(error.message)}") from None
    auth.store.init_db(database_url)
    password = None if auth.store.has_user(str(auth.auth_config.admin_username)) else first_password()
    auth.auth_config = auth.auth_config._replace(database_uri=database_url, admin_password=password)

    add_calls()
    try:
        app = auth.create_app()
    except MlflowException as error:
        raise InputError(hide(error.message)) from None
    auth.app.register_error_handler(OSError, _explain_full_disk)
    return _TeamServer(app)


def _explain_full_disk(error: OSError) -> tuple[dict[str, str], int]:
    if not is_full_disk(error):
        raise error
    return {"message": "its disk is full"}, 507


class _TeamServer:
    """Says what it is, and lets its own pages call it under whatever name they were loaded by."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), (layout.TEAM_HEADER.encode(), b"1")]
            await send(message)

        headers = Headers(scope=scope)
        from_own_page = urlsplit(headers.get("origin", "")).netloc == headers.get("host")
        if from_own_page:  # MLflow takes it for another site
            scope = {**scope, "headers": [each for each in scope["headers"] if each[0] != b"origin"]}
        await self._app(scope, receive, send_marked)
