"""Opening MLflow's client, with a plain error where MLflow would retry for minutes or print a traceback."""

from typing import TYPE_CHECKING

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import database

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.store import Store


def connect(store: "Store") -> MlflowClient:
    if store.database:
        database.check(store.database)
    else:
        _check_server(store)
    try:
        return MlflowClient(store.uri, registry_uri=store.uri)
    except MlflowException as error:  # such as a schema that another release of MLflow wrote
        raise InputError(f"Cannot open {store}: {error.message}") from error


def _check_server(store: "Store") -> None:
    try:
        response = http_request(
            get_default_host_creds(store.uri),
            "/api/2.0/mlflow/experiments/search",
            "GET",
            params={"max_results": 1},
            max_retries=0,
            timeout=15,
            raise_on_status=False,
        )
    except MlflowException:  # its message may quote a password
        raise InputError(f"The tracking server at {store} does not answer. Is it running there?") from None
    if response.status_code in (401, 403):
        raise InputError(
            f"The tracking server at {store} refused the request (HTTP {response.status_code}). If it has a"
            " login, set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
        )
    if not response.ok or "json" not in response.headers.get("Content-Type", ""):
        raise InputError(f"{store} does not answer like an MLflow server (HTTP {response.status_code}).")
