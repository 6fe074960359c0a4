"""Passwords and tokens: taken out of addresses, and blanked in any text that is shown or stored."""

import os
import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote

from fuzzy_rllib.errors import InputError

ADMIN_PASSWORD = "MLFLOW_AUTH_ADMIN_PASSWORD"
DATABASE_URL = "FUZZY_RLLIB_DATABASE_URL"

_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN", "RAY_AUTH_TOKEN", ADMIN_PASSWORD)
_ADDRESSES = ("MLFLOW_TRACKING_URI", DATABASE_URL)
_SHORTEST_SECRET = 6  # blanking a shorter one would garble ordinary words, and so give it away
_WITH_LOGIN = re.compile(r"([\w+]+:/+)?+([^/:]*)(?::(.*))?@(.*)", re.DOTALL)
_PORT_OR_HOST_THEN_PATH = re.compile(r"(.*:)?\d+/|.*@.*/")
_secrets: set[str] = set()


class Login(NamedTuple):
    user: str
    password: str

    def __repr__(self) -> str:
        return f"Login({self.user!r}, ...)"

    def within(self, address: str) -> str:
        return address.replace("://", f"://{quote(self.user, safe='')}:{quote(self.password, safe='')}@", 1)


def split_login(address: str) -> tuple[str, Login | None]:
    """The address without its `user:password@`. People paste passwords with `/`, `@` or `#` unescaped."""
    parts = _WITH_LOGIN.fullmatch(address)
    if parts is None:
        return address, None
    scheme, user, password, rest = parts.groups("")
    keep_secret(password, unquote(password))
    if _PORT_OR_HOST_THEN_PATH.match(password):  # a wrong guess would send the login to another host
        raise InputError(
            "The address can be read in two ways. Write / in a password as %2F, and @ in a path as %40."
        )
    return scheme + rest, Login(unquote(user), unquote(password))


def keep_secret(*secrets: str | None) -> None:
    """From now on, `hide` blanks these too."""
    _secrets.update(filter(None, secrets))


def hide(text: str) -> str:
    """The text without the login of any address in it, and without any secret that this process was given."""
    for name in _ADDRESSES:
        with suppress(InputError):
            split_login(os.environ.get(name, ""))
    secrets = _secrets | {os.environ.get(name, "") for name in _VARIABLES}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return re.sub(r"://[^/\s]*@", "://", text)
