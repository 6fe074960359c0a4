"""Teammates' accounts on the team server, and sharing a sweep with one."""

from contextlib import suppress
from typing import Any

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.faults import Forbidden, Missing
from fuzzy_rllib.tracking.store import Store

_SHORTEST_PASSWORD = 12  # MLflow's rule


def checked_password(password: str) -> str:
    if len(password) < _SHORTEST_PASSWORD:
        raise InputError(f"A password needs at least {_SHORTEST_PASSWORD} characters.")
    return password


class Accounts:
    """Acts as whoever is logged in."""

    def __init__(self, tracking_uri: str | None = None) -> None:
        store = Store(tracking_uri=tracking_uri)
        if store.folder:
            raise InputError(
                "Only a team server has accounts. Name it with --tracking-uri or MLFLOW_TRACKING_URI."
            )
        from fuzzy_rllib.tracking.remote import Remote

        self._remote: Remote = Remote(store)

    def names(self) -> list[str]:
        return sorted(user["username"] for user in self._remote.get("users/list")["users"])

    def add(self, name: str, password: str) -> None:
        if ":" in name:
            raise InputError("A name cannot hold a colon, which ends it in a login.")
        self._as_admin("POST", "users/create", username=name, password=checked_password(password))

    def set_password(self, name: str, password: str) -> None:
        """One's own, or as the administrator anyone's."""
        current = self._remote.connection.credentials.password
        passwords = {"password": checked_password(password), "current_password": current}
        self._as_admin("PATCH", "users/update-password", username=name, **passwords)

    def remove(self, name: str) -> None:
        """Its sweeps stay."""
        if name == self._remote.user:
            raise InputError("An account cannot remove itself.")
        self._as_admin("DELETE", "users/delete", username=name)

    def share(self, sweep: str, name: str, revoke: bool = False) -> None:
        """Give an account an owner's rights to a sweep and to its registered model, or take them away."""
        if name == self._remote.user:
            raise InputError(
                f"You are {name!r}. Only an owner of {sweep!r}, or admin, may change your rights."
            )
        header = self._remote.experiment(sweep)
        if header is None or header.deleted:
            raise InputError(f"There is no sweep named {sweep!r} at {self._remote.connection.address}.")
        if name not in self.names():
            raise InputError(f"There is no account {name!r}. The accounts are: {', '.join(self.names())}.")
        try:
            self._set_rights(name, "experiment", header.id, revoke)
        except Forbidden:
            raise InputError(f"Only an owner of {sweep!r}, or admin, may share it.") from None
        model = layout.safe_name(sweep)
        try:
            if self._is_a_sweeps_model(model):
                self._set_rights(name, "registered_model", model, revoke)
        except Forbidden:
            raise InputError(
                f"The rights to the sweep are changed, but the model {model!r} belongs to the account that"
                " first registered a winner. To change those too, repeat this as admin."
            ) from None

    def _is_a_sweeps_model(self, model: str) -> bool:
        with suppress(Missing):
            tags = self._remote.get("registered-models/get", name=model)["registered_model"].get("tags", [])
            return any(tag["key"] == layout.FORMAT for tag in tags)
        return False

    def _set_rights(self, name: str, kind: str, resource: str, revoke: bool) -> None:
        grant = {"username": name, "resource_type": kind, "resource_id": resource}
        request, path = self._remote.connection.request, "/api/3.0/mlflow/users/permissions"
        with suppress(Missing):  # MLflow grants nothing on top of an earlier grant
            request("POST", f"{path}/revoke", json=grant)
        if not revoke:
            request("POST", f"{path}/grant", json=grant | {"permission": "MANAGE"})

    def _as_admin(self, method: str, path: str, **body: Any) -> None:
        try:
            self._remote.connection.request(method, f"/api/2.0/mlflow/{path}", json=body)
        except Forbidden:
            raise InputError(
                f"Only admin may do that, and you are logged in as {self._remote.user!r}."
            ) from None
