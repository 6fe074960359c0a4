"""The two places where chaos.py disturbs a sweep: `run` on one machine, and `submit` to a cluster."""

import json
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import psutil
from hosts import Command, Host, wait_for

from fuzzy_rllib.tracking.server.throwaway import ThrowawayServer

BRISK, SLOW = 0.005, 0.5  # seconds a step; a cohort has about 350
SEEDS = 3
PARTS = 20  # the sweep's search trials and variants
_ENDED = re.compile(r"^ *\d+:\d\d  (?:(\S+, trial \d+) \(|(\S+) ended;)", re.MULTILINE)


class Stage(ABC):
    """One sweep, through all its attempts."""

    client: Host
    driver_host: Host
    workers: list[Host]
    artifacts: Path
    tracking_uri: str

    def __init__(self) -> None:
        self.attempts = 0
        self._ended: set[str] = set()

    @abstractmethod
    def _launch(self) -> None: ...

    @abstractmethod
    def driver(self) -> psutil.Process | None:
        """The process of the latest attempt, while it lives."""

    @abstractmethod
    def log(self) -> str:
        """Of the latest attempt."""

    @abstractmethod
    def leftovers(self) -> list[psutil.Process]:
        """The processes that an attempt has started."""

    @abstractmethod
    def finish(self) -> None:
        """Wait for the latest attempt to end well."""

    def launch(self) -> None:
        """Start an attempt, unless one is under way."""
        if not self.attempts or not self.driver():
            self.attempts += 1
            self._launch()

    def ended(self) -> set[str]:
        """The parts that any attempt has called ended."""
        self._ended |= {trial or variant for trial, variant in _ENDED.findall(self.log())}
        return self._ended

    def set_pace(self, seconds: float) -> None:
        for host in self.workers:
            host.set_pace(seconds)

    def training(self) -> list[tuple[Host, int]]:
        """The workers that are inside the plant now, with their process ids."""
        pulses = self._pulses()
        beating = [(host, int(pulse.name[6:])) for host, pulse in pulses if _changed(pulse) > time.time() - 1]
        return [(host, pid) for host, pid in beating if psutil.pid_exists(pid)]

    def until(self, condition: Callable[[], object], what: str, pace: float = SLOW) -> None:
        """Let the sweep go on until then. It must not end meanwhile."""

        def met() -> object:
            if not (found := condition()) and not self.driver():
                raise RuntimeError(f"The sweep ended before {what}:\n{self.log()}")
            return found

        if not met():
            self.set_pace(pace)
            wait_for(met, what)
            self.set_pace(SLOW)

    def until_gone(self) -> None:
        """Nothing may outlive the driver."""
        wait_for(lambda: not self.driver(), "the driver's end")
        self.ended()
        wait_for(lambda: not self.leftovers(), "the end of the driver's processes", seconds=120)
        for _, pulse in self._pulses():  # or their last second would pass for the next attempt's training
            pulse.unlink()

    def _pulses(self) -> list[tuple[Host, Path]]:
        return [(host, pulse) for host in self.workers for pulse in host.home.glob("pulse-*")]

    def unfinished_snapshots(self, since: float = 0) -> list[Path]:
        return [
            path
            for path in self.artifacts.glob("**/snapshot.safetensors")
            if not path.with_name("checkpoint.safetensors").exists() and _changed(path) > since
        ]

    def audit(self) -> dict:
        return audit(self.client, self.tracking_uri)


class OneMachine(Stage):
    def __init__(self, host: Host) -> None:
        super().__init__()
        self.client = self.driver_host = host
        self.workers = [host]
        self.artifacts, self.tracking_uri = host.work / "fuzzy-store", "sqlite:///fuzzy-store/mlflow.db"

    def _launch(self) -> None:
        self.command = self.client.start("run", "sweep.yaml", "--cpus", 2)

    def driver(self) -> psutil.Process | None:
        return None if self.command.ended else psutil.Process(self.command.process.pid)

    def log(self) -> str:
        return self.command.err

    def leftovers(self) -> list[psutil.Process]:
        return self.client.processes()

    def finish(self) -> None:
        self.command.finish()


class Cluster(Stage):
    def __init__(self, client: Host, head: Host, nodes: dict[Host, Command], server: ThrowawayServer) -> None:
        super().__init__()
        self.client, self.driver_host, self.nodes, self.server = client, head, nodes, server
        self.workers, self.artifacts, self.tracking_uri = list(nodes), server.data, server.address

    def _launch(self) -> None:
        self.job = json.loads(self.client.start("submit", "sweep.yaml", "--json").finish().out)["job"]
        [self._log] = self.driver_host.disk.glob(f"tmp/*/session_2*/logs/job-driver-{self.job}.log")
        [self._driver] = _running(self.driver_host, "fuzzy_rllib cluster job")

    def driver(self) -> psutil.Process | None:
        return self._driver if self._driver.is_running() else None

    def log(self) -> str:
        return self._log.read_text()

    def leftovers(self) -> list[psutil.Process]:
        trials = [process for host in self.workers for process in _running(host, "ray::ImplicitFunc")]
        return _running(self.driver_host, "execution.tuner") + trials

    def finish(self) -> None:
        self.client.start("logs", self.job, "--follow").finish()


def audit(host: Host, tracking_uri: str) -> dict:
    return json.loads(host.python("audit.py", "chaos", tracking_uri).finish().out)


def _changed(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:  # a snapshot of a run that has just ended
        return 0


def _running(host: Host, words: str) -> list[psutil.Process]:
    return [each for each in host.processes() if words in " ".join(_command_line(each))]


def _command_line(process: psutil.Process) -> list[str]:
    try:
        return process.cmdline()
    except psutil.Error:
        return []
