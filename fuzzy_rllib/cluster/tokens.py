"""The cluster's token, from where Ray itself looks for it."""

import os
import secrets
from pathlib import Path

from fuzzy_rllib.errors import InputError

WHERE_TO_PUT_IT = (
    "Copy the head's ~/.ray/auth_token to the same place here, or set RAY_AUTH_TOKEN to its text."
)


def token_file() -> Path:
    return Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")


def token_source() -> str:
    return "RAY_AUTH_TOKEN" if os.environ.get("RAY_AUTH_TOKEN") else str(token_file())


def find_token() -> str | None:
    try:
        token = (os.environ.get("RAY_AUTH_TOKEN") or token_file().read_text("utf-8-sig", "replace")).strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"Cannot read the cluster's token from {token_file()}: {error.strerror}.") from None
    if not (token.isascii() and token.isprintable()):  # an HTTP library's complaint would quote it
        raise InputError(f"The token in {token_source()} should be one line of ASCII. {WHERE_TO_PUT_IT}")
    return token or None


def find_or_create_token() -> str:
    if token := find_token():
        return token
    try:
        token_file().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        token_file().touch(mode=0o600)
        token_file().write_text(token := secrets.token_hex(32))
    except OSError as error:
        raise InputError(f"Cannot keep a token in {token_file()}: {error.strerror}.") from None
    return token
