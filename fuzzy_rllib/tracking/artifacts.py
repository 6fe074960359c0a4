"""A run's files on a tracking server, as bytes."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from fuzzy_rllib.tracking.faults import Missing
from fuzzy_rllib.tracking.folder import replace_file

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.remote import Remote


class ProxiedFiles:
    """On the team server: one request for each file, and no copy on this machine's disk."""

    def __init__(self, remote: "Remote", artifact_uri: str) -> None:
        self._remote = remote
        self._root = f"/api/2.0/mlflow-artifacts/artifacts{urlsplit(artifact_uri).path}"

    def read(self, path: str) -> bytes:
        try:
            return self._remote.persist(partial(self._request, "GET", path))
        except Missing:
            raise FileNotFoundError(path) from None

    def write(self, files: Mapping[str, bytes]) -> None:
        for path, content in files.items():
            self._remote.write(partial(self._request, "PUT", path, content))

    def delete(self, path: str) -> None:
        self._remote.write(partial(self._request, "DELETE", path))

    def _request(self, method: str, path: str, content: bytes | None = None) -> bytes:
        return self._remote.connection.request(method, f"{self._root}/{quote(path)}", data=content).content


class RepositoryFiles:
    """On any other server: wherever it keeps them, through MLflow's own clients."""

    def __init__(self, remote: "Remote", tracking_uri: str, artifact_uri: str) -> None:
        self._remote = remote
        self._repository = get_artifact_repository(artifact_uri, tracking_uri=tracking_uri)

    def read(self, path: str) -> bytes:
        return self._remote.persist(partial(self._download, path))

    def write(self, files: Mapping[str, bytes]) -> None:
        with TemporaryDirectory() as folder:
            for path, content in files.items():
                replace_file(Path(folder, path), content)
            self._remote.write(partial(self._repository.log_artifacts, folder))

    def delete(self, path: str) -> None:
        self._remote.write(lambda: self._holds(path) and self._repository.delete_artifacts(path))

    def _download(self, path: str) -> bytes:
        with TemporaryDirectory() as folder:
            try:
                return Path(self._repository.download_artifacts(path, folder)).read_bytes()
            except MlflowException:
                if self._holds(path):
                    raise
                raise FileNotFoundError(path) from None

    def _holds(self, path: str) -> bool:
        return any(entry.path == path for entry in self._repository.list_artifacts(path.rpartition("/")[0]))
