"""Requests to a tracking server, whose errors are plain, come at once and quote no password."""

import os
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import mlflow.utils.credentials
import requests
from mlflow.exceptions import MlflowException
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import MlflowHostCreds, http_request

from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.credentials import hide, keep_secret
from fuzzy_rllib.tracking.faults import Away, Forbidden, Missing, Rejected, StoreError

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.store import Store

API = "/api/2.0/mlflow"
_FIRST_ANSWER_SECONDS = 10
_ANSWER_SECONDS = 60
_HOW_TO_LOG_IN = "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD (or MLFLOW_TRACKING_TOKEN)"


def credentials_for(store: "Store") -> MlflowHostCreds:
    """From the address, or else from MLflow's variables and its credentials file."""
    credentials = get_default_host_creds(store.uri)
    if store.login:
        credentials.username = store.login.user
        credentials.password = store.login.password or credentials.password
    keep_secret(credentials.password)
    return credentials


def ignore_credentials_file() -> None:
    """For a process that acts for someone else. No setting keeps MLflow from reading the file."""
    mlflow.utils.credentials._get_credentials_path = lambda: os.devnull


class Connection:
    """Making one checks the address and the login. Each request is sent once."""

    def __init__(self, store: "Store") -> None:
        self.address = store.uri
        self.credentials = credentials_for(store)
        self.user: str = self.credentials.username or os.getenv("USER", "")
        self.last_answer = time.monotonic()
        search = f"{API}/experiments/search"
        response = self._send("GET", search, params={"max_results": 1}, timeout=_FIRST_ANSWER_SECONDS)
        if response.status_code == 403:
            raise StoreError(
                f"The tracking server at {self.address} refused the request: {_complaint(response)}. If it"
                f" has a login, set {_HOW_TO_LOG_IN}."
            )
        if response.status_code == 401 or response.status_code >= 500:
            raise self._error(response.status_code, _complaint(response))
        if not response.ok or "json" not in response.headers.get("Content-Type", ""):
            raise StoreError(
                f"{self.address} does not answer like an MLflow server (HTTP {response.status_code})."
            )
        self.is_team_server = layout.TEAM_HEADER in response.headers

    def request(self, method: str, path: str, **keywords: Any) -> requests.Response:
        response = self._send(method, path, timeout=_ANSWER_SECONDS, **keywords)
        if not response.ok:
            raise self._error(response.status_code, _complaint(response))
        return response

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        """Give the errors of MLflow's own clients the form that those of `request` have."""
        try:
            yield
        except MlflowException as error:
            raise self._error(error.get_http_status_code(), error.message) from None
        except requests.RequestException as error:
            status = 503 if error.response is None else error.response.status_code
            raise self._error(status, str(error)) from None

    def _send(self, method: str, path: str, **keywords: Any) -> requests.Response:
        try:
            response = http_request(self.credentials, path, method, max_retries=0, retry_codes=(), **keywords)
        except MlflowException as error:
            raise self._no_answer(error) from None
        self.last_answer = time.monotonic()
        return response

    def _no_answer(self, error: BaseException) -> StoreError:
        while cause := error.__cause__ or error.__context__:
            error = cause
            if isinstance(error, OSError) and not isinstance(error, requests.RequestException):
                break
        if isinstance(error, ssl.SSLCertVerificationError):
            return StoreError(
                f"The certificate of {self.address} is not trusted: {error.verify_message.rstrip('.')}. To"
                " trust it, name its file in MLFLOW_TRACKING_SERVER_CERT_PATH."
            )
        silent = "timed out" if isinstance(error, TimeoutError) else "no connection"
        why = getattr(error, "strerror", None) or silent
        return Away(f"The tracking server at {self.address} does not answer ({why}). Is it running there?")

    def _error(self, status: int, complaint: str) -> StoreError:
        server, complaint = f"The tracking server at {self.address}", hide(complaint).rstrip(".")
        if status == 401 and self.credentials.username and self.credentials.password:
            return StoreError(f"{server} refused the login of {self.user!r}: wrong name or password.")
        if status == 401:
            return StoreError(f"{server} wants a login. Set {_HOW_TO_LOG_IN}.")
        if status == 403:
            return Forbidden(f"{server} does not let {self.user!r} do that.")
        if status in (408, 429) or status >= 500:
            return Away(f"{server} cannot serve (HTTP {status}): {complaint}.")
        return (Missing if status == 404 else Rejected)(f"{server} declined: {complaint}.")


def _complaint(response: requests.Response) -> str:
    """MLflow explains itself in JSON or in plain text. A proxy sends a page, which says nothing more."""
    kind = response.headers.get("Content-Type", "")
    text = response.json().get("message") if "json" in kind else response.text if "plain" in kind else None
    return hide(text or response.reason or "no reason given").strip().partition("\n")[0][:300]
