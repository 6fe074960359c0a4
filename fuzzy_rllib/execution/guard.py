"""The process that outlives the command just long enough to clear Ray away.

It leads a session that holds the driver and all that Ray starts. Its standard input is a pipe from the
command, which the kernel closes even if the command is killed.
"""

import contextlib
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import psutil


def main(channel: int, scratch: Path) -> None:
    if os.fork() == 0:
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        os.set_inheritable(channel, False)  # the command must see it close when the driver dies
        from fuzzy_rllib.execution.tuner import serve

        serve(Connection(channel), scratch)
        return
    os.close(channel)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a batch system sends it to every process of a job
    sys.stdin.buffer.read()
    # Ray holds nothing worth saving, and its orderly shutdown takes seconds.
    while alive := list(_others_in_session()):
        for pid in alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)
    shutil.rmtree(scratch)


def _others_in_session() -> Iterator[int]:
    session = os.getpid()
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            ours = pid not in (0, session) and os.getsid(pid) == session
            if ours and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                yield pid


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
