"""Ray's REST interface for jobs.

Ray's own client lets RAY_ADDRESS override the address that it is given, never times out, and takes a second
to import.
"""

import hashlib
import ipaddress
import os
from typing import Any
from urllib.parse import quote, urlsplit

import requests

from fuzzy_rllib.cluster.tokens import WHERE_TO_PUT_IT, find_token, token_source
from fuzzy_rllib.errors import InputError

DEFAULT_PORT = 8265
_TIMEOUT = 10, 120  # seconds to connect, and to answer


class JobExistsError(InputError):
    """The cluster has a job of that id."""


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return address.is_loopback or address.is_unspecified


class JobsApi:
    def __init__(self, address: str | None) -> None:
        """`address` is the dashboard's, by default from RAY_API_SERVER_ADDRESS. Nothing is contacted yet."""
        self.address = _normalised(address or os.environ.get("RAY_API_SERVER_ADDRESS", ""))
        self.is_loopback = is_loopback(urlsplit(self.address).hostname or "")
        self._token = None if os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled" else find_token()

    def ray_version(self) -> str:
        return self._json("GET", "version")["ray_version"]

    def jobs(self) -> list[dict[str, Any]]:
        return self._json("GET", "jobs/")

    def job(self, job_id: str) -> dict[str, Any]:
        return self._json("GET", f"jobs/{quote(job_id)}")

    def log(self, job_id: str) -> str:
        return self._json("GET", f"jobs/{quote(job_id)}/logs")["logs"]

    def stop(self, job_id: str) -> None:
        self._call("POST", f"jobs/{quote(job_id)}/stop")

    def submit(self, job_id: str, **job: Any) -> None:
        self._call("POST", "jobs/", json={"submission_id": job_id, **job})

    def upload(self, data: bytes) -> str:
        """Keep this in the head's memory for ten minutes, or while a job uses it. Returns its address."""
        name = f"_ray_pkg_{hashlib.sha256(data).hexdigest()[:32]}.zip"
        self._call("PUT", f"packages/gcs/{name}", data=data)
        self._call("GET", f"packages/gcs/{name}")  # starts the ten minutes; without it, it would stay
        return f"gcs://{name}"

    def _json(self, method: str, path: str) -> Any:
        try:
            return self._call(method, path).json()
        except requests.JSONDecodeError:
            raise self._no_dashboard() from None

    def _call(self, method: str, path: str, **content: Any) -> requests.Response:
        try:
            response = requests.request(
                method, f"{self.address}/api/{path}", auth=self._sign, timeout=_TIMEOUT, **content
            )
        except requests.exceptions.SSLError:
            raise InputError(
                f"No trusted TLS connection to {self.address}. Name its authority in REQUESTS_CA_BUNDLE, or"
                " use http:// if it has no TLS."
            ) from None
        except requests.RequestException:
            raise InputError(
                f"No Ray cluster answers at {self.address}. Give the address that `fuzzy-rllib cluster head`"
                f" prints (usually port {DEFAULT_PORT}), or try `fuzzy-rllib cluster local`."
            ) from None
        if response.status_code in (401, 403):
            raise InputError(f"The cluster at {self.address} {self._refusal(response.status_code)}")
        if response.status_code == 404 and path in ("version", "jobs/"):
            raise self._no_dashboard()
        if not response.ok:
            cause = response.text.strip().rpartition("\n")[2][:300]
            kind = JobExistsError if "already exists" in cause else InputError
            raise kind(f"The cluster at {self.address} answered HTTP {response.status_code}: {cause}")
        return response

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _refusal(self, status: int) -> str:
        if not self._token:
            return f"needs its token. {WHERE_TO_PUT_IT}"
        if status == 401:
            return "takes no token. Set RAY_AUTH_MODE=disabled here, or better, give the cluster a token."
        return f"refused the token in {token_source()}. {WHERE_TO_PUT_IT}"

    def _no_dashboard(self) -> InputError:
        return InputError(f"{self.address} is not a Ray dashboard. That usually has port {DEFAULT_PORT}.")


def _normalised(address: str) -> str:
    address = address.strip().rstrip("/")
    example = f"http://HEAD:{DEFAULT_PORT}"
    if not address:
        raise InputError(f"Name the cluster with --address {example}, or in RAY_API_SERVER_ADDRESS.")
    if "@" in address:
        raise InputError(f"The cluster's address takes no login. {WHERE_TO_PUT_IT}")
    try:
        parts = urlsplit(address if "://" in address else f"http://{address}")
        if "://" not in address and parts.port is None:
            parts = parts._replace(netloc=f"{parts.netloc}:{DEFAULT_PORT}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts._replace(query="", fragment="").geturl().rstrip("/")  # as copied from a browser
    except ValueError:
        pass
    raise InputError(f"The cluster's address should be like {example}, but is {address!r}.")
