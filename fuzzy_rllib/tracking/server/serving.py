"""`server`: check what was asked, start the database, and serve until stopped."""

import fcntl
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking.credentials import ADMIN_PASSWORD, DATABASE_URL, hide, split_login
from fuzzy_rllib.tracking.server import application, hosting, postgres
from fuzzy_rllib.tracking.server.accounts import checked_password

_PREDECESSOR_SECONDS = 5  # for the PostgreSQL of a killed server to shut down


def serve(
    data: Path,
    host: str,
    port: int,
    *,
    certificate: Path | None = None,
    key: Path | None = None,
    ask_password: Callable[[], str] | None = None,
    announce: Callable[[str], None] = print,
) -> None:
    """Serve until Ctrl-C or SIGTERM, always behind a login. `announce` gets the address once it answers."""
    if not (find_spec("flask_wtf") and find_spec("psycopg2")):
        raise InputError("The team server needs more packages: pip install 'fuzzy-rllib[server]'")
    if key and not certificate:
        raise InputError("--key needs --certificate.")
    data, url, given = (
        data.expanduser().resolve(),
        os.environ.get(DATABASE_URL),
        os.environ.get(ADMIN_PASSWORD),
    )

    @cache
    def first_password() -> str:
        if password := given or (ask_password and ask_password()):
            return checked_password(password)
        raise InputError(
            f"There is no default password. For the first start, give admin's in {ADMIN_PASSWORD}."
        )

    if not url and not (data / "postgres").exists():
        first_password()
    _hide_secrets_in_logs()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(hosting.listen(host, port))
        lock = stack.enter_context(_sole_user(data))
        url = _reachable(url) if url else stack.enter_context(postgres.own_cluster(data / "postgres", lock))
        config = hosting.configure(
            application.build(url, data / "artifacts", first_password), certificate, key
        )
        name = socket.gethostname() if host in ("0.0.0.0", "::", "") else f"[{host}]" if ":" in host else host
        announce(f"{'https' if certificate else 'http'}://{name}:{listener.getsockname()[1]}")
        hosting.serve(config, listener)


@contextmanager
def _sole_user(data: Path) -> Iterator[int]:
    """A lock on the folder, as a file descriptor for PostgreSQL to inherit."""
    try:
        data.mkdir(0o711, parents=True, exist_ok=True)  # PostgreSQL may run under another account
        (data / "artifacts").mkdir(0o700, exist_ok=True)
        lock = (data / ".lock").open("w")
    except OSError as error:
        raise InputError(f"Cannot keep the server's data in {data}: {error.strerror}.") from error
    with lock:
        deadline = time.monotonic() + _PREDECESSOR_SECONDS
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise InputError(f"Another server is using {data}.") from None
                time.sleep(0.1)
        yield lock.fileno()


def _reachable(url: str) -> str:
    """The URL as SQLAlchemy wants it. MLflow would retry a wrong one for minutes."""
    from sqlalchemy import NullPool, create_engine
    from sqlalchemy.exc import SQLAlchemyError

    address, login = (url, None) if url.startswith("sqlite:") else split_login(url.strip())
    scheme, _, rest = address.partition("://")
    address = f"postgresql+psycopg2://{rest}" if scheme in ("postgres", "postgresql") else address
    url = login.within(address) if login else address
    os.environ.setdefault("PGCONNECT_TIMEOUT", "10")
    try:
        create_engine(url, poolclass=NullPool).connect().close()
    except (SQLAlchemyError, ValueError, ImportError) as error:
        cause = hide(" ".join(str(getattr(error, "orig", error)).split()))
        raise InputError(f"Cannot use the database that {DATABASE_URL} names: {cause}") from None
    return url


def _hide_secrets_in_logs() -> None:
    make_record = logging.getLogRecordFactory()

    def make_hidden(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = make_record(*arguments, **keywords)
        record.msg, record.args = hide(record.getMessage()), None
        if record.exc_info:
            record.exc_text = hide(logging.Formatter().formatException(record.exc_info))
        return record

    logging.setLogRecordFactory(make_hidden)
