"""A team server that lasts as long as a `with` block, for tests and benchmarks."""

import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fuzzy_rllib.tracking.credentials import ADMIN_PASSWORD, DATABASE_URL


class ThrowawayServer:
    """The real command, as a child of this process."""

    def __init__(self, data: Path, host: str, prefix: Sequence[str], postgres: bool) -> None:
        self.data, self.log = data, data / "server.log"
        self.password = secrets.token_urlsafe(16)
        self.address = ""
        self._words = [
            *prefix,
            sys.executable,
            "-m",
            "fuzzy_rllib",
            "server",
            "--data",
            str(data),
            "--host",
            host,
        ]
        url = "" if postgres else f"sqlite:///{data}/mlflow.db"
        self._variables = {ADMIN_PASSWORD: self.password, DATABASE_URL: url}

    @property
    def environment(self) -> dict[str, str]:
        """What logs a client in as admin."""
        values = {"URI": self.address, "USERNAME": "admin", "PASSWORD": self.password}
        return {f"MLFLOW_TRACKING_{name}": value for name, value in values.items()}

    def start(self) -> None:
        """After a stop, on the same port and with the same data."""
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self._words, "--port", self.address.rpartition(":")[2] or "0"],
                env=os.environ | self._variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        assert self.process.stdout
        if not (first_line := self.process.stdout.readline()):
            raise RuntimeError(f"The team server did not start:\n{self.log.read_text()}")
        self.address = first_line.split()[1]

    def stop(self) -> None:
        self.process.terminate()
        self.process.send_signal(signal.SIGCONT)
        self.process.communicate()


@contextmanager
def throwaway_server(
    host: str = "127.0.0.1", prefix: Sequence[str] = (), postgres: bool = True
) -> Iterator[ThrowawayServer]:
    """`prefix` goes before the command, to enter a network namespace, say. Without `postgres`, on SQLite."""
    with TemporaryDirectory(
        prefix="team-", dir="/tmp"
    ) as folder:  # short, and where PostgreSQL's account gets to
        Path(folder).chmod(0o711)
        server = ThrowawayServer(Path(folder), host, prefix, postgres)
        try:
            server.start()
            yield server
        finally:
            if hasattr(server, "process") and server.process.returncode is None:
                server.stop()
