"""A run's files on a tracking server, as bytes."""

from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.backend import Place
from fuzzy_rllib.tracking.faults import Missing
from fuzzy_rllib.tracking.folder import replace_file

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.remote import Remote

_FILES_AT_ONCE = 200


class ProxiedFiles:
    """On the team server: few requests, and no copy on this machine's disk."""

    def __init__(self, remote: "Remote", artifact_uri: str) -> None:
        self._remote, self._uri = remote, artifact_uri

    def read(self, path: str) -> bytes:
        try:
            return self._remote.persist(partial(self._request, "GET", path))
        except Missing:
            raise FileNotFoundError(path) from None

    def write(self, files: Mapping[str, bytes]) -> None:
        experiment_id, root = _split(self._uri)
        encoded = {f"{root}/{path}": b64encode(content).decode() for path, content in files.items()}
        self._remote.post(layout.WRITE_FILES, experiment_id=experiment_id, files=encoded)

    def delete(self, path: str) -> None:
        self._remote.write(partial(self._request, "DELETE", path))

    def _request(self, method: str, path: str) -> bytes:
        address = f"/api/2.0/mlflow-artifacts/artifacts{urlsplit(self._uri).path}/{quote(path)}"
        return self._remote.connection.request(method, address).content


def read_proxied(remote: "Remote", places: Sequence[Place]) -> list[bytes | None]:
    contents = []
    for start in range(0, len(places), _FILES_AT_ONCE):
        paths = [f"{_split(uri)[1]}/{path}" for uri, path in places[start : start + _FILES_AT_ONCE]]
        answer = remote.ask(layout.READ_FILES, experiment_id=_split(places[start][0])[0], paths=paths)
        contents += [None if text is None else b64decode(text) for text in answer["contents"]]
    return contents


def _split(artifact_uri: str) -> tuple[str, str]:
    """The experiment's id, and the run's folder within the experiment's."""
    experiment_id, _, root = urlsplit(artifact_uri).path.lstrip("/").partition("/")
    return experiment_id, root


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
