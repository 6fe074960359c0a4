"""The process that outlives the command just long enough to clear Ray away.

It forks the driver into a process group, which all that Ray starts then joins. Its standard input is a pipe
from the command, which the kernel closes even if the command is killed.
"""

import contextlib
import os
import shutil
import signal
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path

import psutil


def main(channel: int, scratch: Path) -> None:
    driver = os.fork()
    os.setpgid(driver, driver)  # in both processes, so that it holds whichever goes on first
    if driver == 0:
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        os.set_inheritable(channel, False)  # the command must see it close when the driver dies
        from fuzzy_rllib.execution.tuner import serve

        serve(Connection(channel), scratch)
        return
    os.close(channel)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a batch system sends it to every process of a job
    sys.stdin.buffer.read()
    while any(_runs_in(driver, pid) for pid in psutil.pids()):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(driver, signal.SIGKILL)  # Ray holds nothing worth the seconds of an orderly shutdown
        time.sleep(0.02)
    shutil.rmtree(scratch)


def _runs_in(group: int, pid: int) -> bool:
    try:
        return os.getpgid(pid) == group and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
