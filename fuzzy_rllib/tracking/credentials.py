"""Passwords and tokens: taken out of addresses, and blanked in any text that is shown or stored."""

import os
import re
from typing import NamedTuple
from urllib.parse import quote, unquote

ADMIN_PASSWORD = "MLFLOW_AUTH_ADMIN_PASSWORD"
DATABASE_URL = "FUZZY_RLLIB_DATABASE_URL"

_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN", "RAY_AUTH_TOKEN", ADMIN_PASSWORD)
_ADDRESSES = ("MLFLOW_TRACKING_URI", DATABASE_URL)
_SHORTEST_SECRET = 6  # blanking a shorter one would garble ordinary words, and so give it away
_typed_passwords: set[str] = set()


class Login(NamedTuple):
    user: str
    password: str

    def __repr__(self) -> str:
        return f"Login({self.user!r}, ...)"

    def within(self, address: str) -> str:
        return address.replace("://", f"://{quote(self.user, safe='')}:{quote(self.password, safe='')}@", 1)


def split_login(address: str) -> tuple[str, Login | None]:
    """The address without its `user:password@`. People paste passwords with `/`, `@` or `#` unescaped."""
    parts = re.fullmatch(r"([\w+]+:/+)?(.*)@(.*)", address, re.DOTALL)
    if parts is None:
        return address, None
    user, _, password = parts[2].partition(":")
    _typed_passwords.update((password, unquote(password)))
    return (parts[1] or "") + parts[3], Login(unquote(user), unquote(password))


def hide(text: str) -> str:
    """The text without the login of any address in it, and without any secret that this process was given."""
    for name in _ADDRESSES:
        split_login(os.environ.get(name, ""))
    secrets = _typed_passwords | {os.environ.get(name, "") for name in _VARIABLES}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return re.sub(r"://[^/\s]*@", "://", text)
