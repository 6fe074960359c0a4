"""Separate hosts on one machine, for chaos.py and the cluster's tests. It needs root and iproute2.

Each has its own name, address and disk, which no other can see. A switch joins them, with no route out.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

DISK = Path("/mnt")
STUDY = Path(__file__).parent / "chaos_study"


def wait_for(condition: Callable[[], object], what: str, seconds: float = 600) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(0.2)


class Command:
    """A process on a host. Its output is kept off that host's disk."""

    def __init__(self, words: list[str], environment: dict[str, str]) -> None:
        self._files = [tempfile.TemporaryFile("a+") for _ in range(2)]  # noqa: SIM115 - closed with this
        self.process = subprocess.Popen(
            words,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=self._files[0],
            stderr=self._files[1],
            process_group=0,
        )

    def _text(self, index: int) -> str:
        descriptor = self._files[index].fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    @property
    def out(self) -> str:
        return self._text(0)

    @property
    def err(self) -> str:
        return self._text(1)

    @property
    def ended(self) -> bool:
        return self.process.poll() is not None

    def finish(self, status: int = 0) -> "Command":
        if self.process.wait(timeout=900) != status:
            raise RuntimeError(f"{self.process.args} exited {self.process.returncode}:\n{self.out}{self.err}")
        return self

    def until_it_says(self, text: str) -> "Command":
        wait_for(lambda: self.ended or text in self.out + self.err, repr(text))
        if text not in self.out + self.err:
            raise RuntimeError(f"{self.process.args} ended without saying {text!r}:\n{self.out}{self.err}")
        return self


class Host:
    def __init__(self, name: str, address: str) -> None:
        self.name, self.address = name, address
        self._holder = subprocess.Popen(  # keeps the namespaces until its input closes
            ["unshare", "--net", "--mount", "--uts", "sh", "-c", "echo && read _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,  # it must outlast Ctrl-C, to tell which processes to end
        )
        self._holder.stdout.readline()
        self.pid = self._holder.pid
        self.disk = Path(f"/proc/{self.pid}/root{DISK}")
        """The host's disk, as seen from outside it."""
        self.home, self.work = self.disk / "home", self.disk / "work"
        self.enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts"]
        self.environment = {  # with none of the switches that CI or a careful user would set
            "PATH": os.environ["PATH"],
            "HOME": f"{DISK}/home",
            "TMPDIR": f"{DISK}/tmp",
            "PYTHONPATH": str(Path(__file__).resolve().parents[1]),
        }
        self.shell(f"""
            hostname {name} && ip link set lo up
            mount -t tmpfs -o size=400m disk {DISK} && mount -t tmpfs memory /dev/shm
            mkdir {DISK}/home {DISK}/tmp {DISK}/work
            printf '127.0.0.1 localhost\\n{address} {name}\\n' > {DISK}/hosts
            mount --bind {DISK}/hosts /etc/hosts
        """)

    def shell(self, script: str) -> None:
        subprocess.run([*self.enter, "sh", "-ec", script], check=True)

    def python(self, *words: object, **variables: str) -> Command:
        program = [*self.enter, "env", f"--chdir={DISK}/work", sys.executable]
        return Command([*program, *map(str, words)], self.environment | variables)

    def start(self, *words: object, **variables: str) -> Command:
        """`fuzzy-rllib` with these arguments."""
        return self.python("-m", "fuzzy_rllib", *words, **variables)

    def set_pace(self, seconds: float) -> None:
        """For the study's plants. In place, since a worker may be reading it, or the disk may be full."""
        with os.fdopen(os.open(self.home / "pace", os.O_WRONLY | os.O_CREAT), "w") as file:
            file.write(f"{seconds:<16}")

    def cannot_see(self, folder: Path) -> None:
        self.shell(f"mount -t tmpfs nothing {folder}")

    def plug(self, plugged: bool) -> None:
        self.shell(f"ip link set eth0 {'up' if plugged else 'down'}")

    def processes(self) -> list[psutil.Process]:
        """All that run on this host."""
        network, found = Path(f"/proc/{self.pid}/ns/net").readlink(), []
        for pid in set(psutil.pids()) - {self.pid}:
            with contextlib.suppress(OSError, psutil.Error):  # it has ended meanwhile
                if Path(f"/proc/{pid}/ns/net").readlink() == network:
                    found.append(psutil.Process(pid))
        return found

    def crash(self) -> None:
        """Every process stops at once, with no chance to tell anyone."""
        while processes := self.processes():
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for process in processes:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.send_signal(number)
            time.sleep(0.05)

    def attempts_to_leave(self) -> int:
        """How often the kernel has found no route for a packet or a connection, be it one by UDP."""
        names, values = Path(f"/proc/{self.pid}/net/snmp").read_text().splitlines()[:2]
        counts = dict(zip(names.split(), values.split(), strict=True))
        counts |= dict(line.split() for line in Path(f"/proc/{self.pid}/net/snmp6").read_text().splitlines())
        return int(counts["OutNoRoutes"]) + int(counts["Ip6OutNoRoutes"])

    def close(self) -> None:
        self.crash()
        self._holder.communicate()


@contextlib.contextmanager
def network(*names: str) -> Iterator[list[Host]]:
    with contextlib.ExitStack() as stack:
        switch, *hosts = [
            stack.enter_context(contextlib.closing(Host(name, f"10.77.0.{number}")))
            for number, name in enumerate(["switch", *names], start=1)
        ]
        switch.shell("ip link add switch type bridge && ip link set switch up")
        for host in hosts:
            switch.shell(f"""
                ip link add {host.name} type veth peer name eth0 netns {host.pid}
                ip link set {host.name} master switch up
            """)
            host.shell(f"ip address add {host.address}/24 dev eth0 && ip link set eth0 up")
        yield hosts


def start_cluster(head: Host, workers: list[Host], client: Host) -> list[Command]:
    """Start the head, copy its token as a user would, and start a worker with one core on each other host."""
    started = head.start("cluster", "head").until_it_says("The head is up")
    for host in (*workers, client):
        (host.home / ".ray").mkdir()
        (host.home / ".ray/auth_token").write_text((head.home / ".ray/auth_token").read_text())
    client.environment["RAY_API_SERVER_ADDRESS"] = f"http://{head.address}:8265"
    joining = [join(worker, head) for worker in workers]
    return [started, *(command.until_it_says("has joined") for command in joining)]


def join(worker: Host, head: Host) -> Command:
    return worker.start("cluster", "worker", "--address", head.address, "--cpus", 1)
