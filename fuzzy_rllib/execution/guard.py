"""The process that outlives the command just long enough to clear Ray away.

It forks its ward into a process group, which all that Ray starts then joins. Its standard input is a pipe
from the command, which the kernel closes even if the command is killed.
"""

import contextlib
import os
import pkgutil
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from fuzzy_rllib.errors import InputError

# A Unix socket's path holds 103 bytes on macOS and 107 on Linux. Ray and the scratch folder add up to 80.
_LONGEST_TEMP_PATH = 23
_LEAST_FREE_BYTES = 20 * 10**6  # for its logs


class Guarded:
    """A function in a process of its own. It and all that it starts end when this process does."""

    def __init__(self, ward: str, environment: Callable[[Path], dict[str, str]]) -> None:
        """`ward` is a `module:function` of a connection and a scratch folder, and never returns."""
        temp = tempfile.gettempdir()
        short_temp = temp if len(os.fsencode(temp)) <= _LONGEST_TEMP_PATH else "/tmp"
        if shutil.disk_usage(short_temp).free < _LEAST_FREE_BYTES:
            raise InputError(
                f"Ray needs {_LEAST_FREE_BYTES // 10**6} MB in {short_temp}, but that disk is full. Make"
                " room, or set TMPDIR to another folder; finished runs are kept."
            )
        scratch = Path(tempfile.mkdtemp(prefix="fuzzy-", dir=short_temp))
        self._log = (scratch / "ward.log").open("w+", errors="replace")
        ours, theirs = socket.socketpair()
        with theirs:
            self._guard = subprocess.Popen(
                [sys.executable, "-m", __name__, ward, str(theirs.fileno()), str(scratch)],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                cwd=scratch,
                env=environment(scratch),
                process_group=0,  # Ctrl-C is for the command alone; a new session would also escape `nice`
            )
        ours.setblocking(True)  # whatever default time-out the caller has set
        self.connection = Connection(ours.detach())
        """To the ward. It closes when the ward dies."""

    def stop(self) -> None:
        """Have everything cleared away. Returns at once."""
        assert self._guard.stdin
        self._guard.stdin.close()

    def close(self) -> None:
        self.stop()
        self.connection.close()
        self._guard.wait()
        self._log.close()

    def last_words(self) -> list[str]:
        self._log.seek(0)
        return self._log.read().splitlines()[-15:]


def main(ward: str, channel: int, scratch: Path) -> None:
    group = os.fork()
    os.setpgid(group, group)  # in both processes, so that it holds whichever goes on first
    if group == 0:
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        os.set_inheritable(channel, False)  # the command must see it close when the ward dies
        pkgutil.resolve_name(ward)(Connection(channel), scratch)
        return
    os.close(channel)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a batch system sends it to every process of a job
    sys.stdin.buffer.read()
    while any(_runs_in(group, pid) for pid in psutil.pids()):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)  # Ray holds nothing worth the seconds of an orderly shutdown
        time.sleep(0.02)
    shutil.rmtree(scratch)


def _runs_in(group: int, pid: int) -> bool:
    try:
        return os.getpgid(pid) == group and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
