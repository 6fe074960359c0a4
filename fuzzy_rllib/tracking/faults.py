"""What can go wrong with a store, in words that a user can act on."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from fuzzy_rllib.errors import InputError


class StoreError(InputError):
    """The store cannot be used as it is. What it already holds is intact."""


class Away(StoreError):
    """The server gave no answer, or said that it cannot serve now. It may have done what was asked."""


class Forbidden(StoreError):
    """This account may not do that."""


class Rejected(StoreError):
    """The server understood a request and declined it."""


class Missing(Rejected):
    """What a request names does not exist."""


@contextmanager
def full_disk_explained(place: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, StoreError) or not is_full_disk(error):
            raise
        raise StoreError(
            f"The disk is full: cannot write {getattr(error, 'filename', None) or place}. What was stored is"
            " safe. Free some space and run the sweep again: it trains only what is missing."
        ) from None


def is_full_disk(error: BaseException | None) -> bool:
    """Also where SQLAlchemy and MLflow have wrapped the error."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    return error is not None and is_full_disk(error.__cause__)
