"""A PostgreSQL cluster of the server's own. It listens only on a socket in its private folder."""

import os
import pwd
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking.credentials import DATABASE_URL

_ROLE = "mlflow"
_SOCKET = ".s.PGSQL.5432"
_LONGEST_SOCKET_PATH = 103
_START_SECONDS = 300  # recovery from a crash can take a while
# PostgreSQL shuts down when its input closes, which it also does if this process is killed.
_TETHERED = 'exec 3<&0; (read -r _ <&3; kill -INT $$ 2>/dev/null) & exec "$@"'


def programs() -> Path | None:
    """Debian keeps each version's programs off the search path."""
    versions = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3])
    )
    initdb = shutil.which("initdb") or (versions[-1] if versions else None)
    return Path(initdb).resolve().parent if initdb else None


@contextmanager
def own_cluster(folder: Path, lock: int) -> Iterator[str]:
    """Create the cluster if need be, and give its URL while it runs. It inherits the file `lock`."""
    if (binaries := programs()) is None:
        raise InputError(
            "PostgreSQL is not installed. Install it (on Debian: apt install postgresql), or name a database"
            f" in {DATABASE_URL}."
        )
    if len(bytes(folder / _SOCKET)) > _LONGEST_SOCKET_PATH or "," in str(folder):
        raise InputError(f"PostgreSQL cannot listen in {folder}. Choose a shorter --data, without a comma.")
    if not folder.exists():
        _create(binaries, folder)
    log = folder.with_suffix(".log")
    log.touch(0o600)  # it quotes failed statements, with their values
    words = [f"{binaries}/postgres", "-D", str(folder), "-h", "", "-p", "5432", "-k", f'"{folder}"']
    with (
        log.open("ab") as output,
        subprocess.Popen(
            ["sh", "-c", _TETHERED, "sh", *words],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[lock],
            start_new_session=True,  # Ctrl-C reaches the web server first
            **_unprivileged(),
        ) as process,
    ):
        from sqlalchemy import URL

        ready = [f"{binaries}/pg_isready", "-qh", str(folder), "-p", "5432", "-U", _ROLE, "-d", "postgres"]
        deadline = time.monotonic() + _START_SECONDS
        while subprocess.run(ready, check=False).returncode:
            if process.poll() is not None or time.monotonic() > deadline:
                last_lines = " ".join(log.read_text(errors="replace").splitlines()[-2:])
                raise InputError(f"PostgreSQL did not start. The end of {log}: {last_lines}")
            time.sleep(0.1)
        place = {"host": str(folder), "port": "5432"}
        yield str(URL.create("postgresql+psycopg2", _ROLE, database="postgres", query=place))


def _create(binaries: Path, folder: Path) -> None:
    """Aside, so that a kill cannot leave half a cluster."""
    draft, account = folder.with_suffix(".new"), _unprivileged()
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(0o700)
    os.chown(draft, account.get("user", -1), account.get("group", -1))
    options = f"-U {_ROLE} -E UTF8 --no-locale --auth-local=trust --auth-host=reject".split()
    made = subprocess.run([binaries / "initdb", *options, draft], capture_output=True, text=True, **account)
    if made.returncode:
        shutil.rmtree(draft, ignore_errors=True)
        advice = " It runs as `postgres`, which must be able to reach --data." if "user" in account else ""
        raise InputError(f"PostgreSQL cannot create its files: {made.stderr.strip()}.{advice}")
    draft.rename(folder)


def _unprivileged() -> dict[str, Any]:
    """How to start one of PostgreSQL's programs: without this process's secrets, and never as root."""
    keywords = {"cwd": "/", "env": {"PATH": os.defpath}}
    if os.geteuid() != 0:
        return keywords
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        raise InputError("PostgreSQL does not run as root. Start the server from another account.") from None
    return keywords | {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
