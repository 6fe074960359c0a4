"""Who may write a sweep: the holder of its latest claim.

A claim is a numbered parameter of the summary run. MLflow sets a parameter only once, so of two commands that
claim together one wins, from any machine. The holder writes only while it has lately seen that no later claim
exists, and a successor waits for that much longer. So two never write side by side, and no clocks need agree.
"""

import logging
import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import psutil
from pydantic import BaseModel

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.backend import Backend, Change
from fuzzy_rllib.tracking.experiment import Experiment
from fuzzy_rllib.tracking.faults import StoreError

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.store import Store

RENEW_SECONDS = 2.0
TRUST_SECONDS = 5.0
"""For how long after a renewal the holder may write."""
SILENCE_SECONDS = 12.0
"""For how long a new attempt watches a holder on another machine, before it takes over."""
EXPIRE_SECONDS = 60.0
"""Readers do not wait. They go by the time of the last renewal, with room for a clock that is off."""

_log = logging.getLogger("fuzzy_rllib")
_held_here: set[str] = set()  # tokens: a process, such as a notebook's, can outlive its claims


class Holder(BaseModel):
    store: str
    """A copy of a store is not being written by whoever writes the original."""
    host: str
    pid: int
    process_started: float
    renewed: float
    user: str = ""
    process_table: str = ""
    token: str = ""

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}" + (f" ({self.user})" if self.user else "")

    def is_alive(self, store: "Store") -> bool | None:
        """None if this machine cannot tell."""
        if self.store != _place(store):
            return False
        if (self.host, self.process_table) != (socket.gethostname(), _process_table()):
            return None
        if self.pid == os.getpid():
            return self.token in _held_here
        try:
            process = psutil.Process(self.pid)
            same_process = abs(process.create_time() - self.process_started) < 2  # the system reuses pids
            return same_process and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


def live_writer(experiment: Experiment) -> Holder | None:
    if layout.WRITER not in experiment.summary.tags:
        return None
    holder = Holder.model_validate_json(experiment.summary.tags[layout.WRITER])
    alive = holder.is_alive(experiment.store)
    return holder if alive or (alive is None and time.time() - holder.renewed < EXPIRE_SECONDS) else None


class _Claims(NamedTuple):
    latest: int
    holder: Holder | None
    """None once it has let go."""
    last_renewal: str | None


class Lease:
    """Entering claims the sweep, or raises `InputError`. The backend then writes only while it is held."""

    def __init__(self, store: "Store", backend: Backend, name: str, summary_run_id: str) -> None:
        self._store, self._backend, self._name, self._run_id = store, backend, name, summary_run_id
        self._me = Holder(
            store=_place(store),
            host=socket.gethostname(),
            pid=os.getpid(),
            process_started=psutil.Process().create_time(),
            renewed=time.time(),
            user=backend.user,
            process_table=_process_table(),
            token=secrets.token_hex(8),
        )
        self._number = 0
        self._trusted_until = 0.0  # by the wall clock, which also runs while a laptop sleeps
        self._loss: str | None = None
        self._ending = threading.Event()
        self._heartbeat = threading.Thread(target=self._beat, name="mlflow-lease", daemon=True)

    def __enter__(self) -> Self:
        _held_here.add(self._me.token)
        try:
            predecessor_may_live = self._claim()
            self._backend.guard = self._guard
            self._backend.persist(self._renew)
            self._heartbeat.start()
            if predecessor_may_live:
                time.sleep(TRUST_SECONDS)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self._loss = self._loss or f"The sweep {self._name!r} is no longer open for writing."
        _held_here.discard(self._me.token)

    def release(self, state: str) -> None:
        """Let the next attempt start at once, on any machine."""
        self._ending.set()
        self._heartbeat.join()
        self._backend.change(self._run_id, Change(removed_tags=[layout.WRITER], state=state))
        self._backend.change(self._run_id, Change(tags={layout.RELEASED: str(self._number)}))

    def _claim(self) -> bool:
        """Returns whether the last holder only fell silent."""
        while True:
            claims = self._read()
            alive = claims.holder.is_alive(self._store) if claims.holder else False
            if alive is None and (later := self._watch(claims)):
                if later.latest != claims.latest or later.holder is None:
                    continue
                alive = True
            if alive:
                raise InputError(
                    f"The sweep {self._name!r} is already being run, by {claims.holder}. Wait for it, or stop"
                    " it first."
                )
            self._number = claims.latest + 1
            if self._backend.claim(self._run_id, f"{layout.CLAIM}{self._number}", self._me.model_dump_json()):
                return alive is None

    def _watch(self, claims: _Claims) -> _Claims | None:
        """The first sign of life, if one comes."""
        deadline = time.monotonic() + SILENCE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 4)
            if (later := self._read()) != claims:
                return later
        _log.warning("Taking the sweep over from %s, which has fallen silent.", claims.holder)
        return None

    def _read(self) -> _Claims:
        tags, params = self._backend.tags_and_params(self._run_id)
        latest = sum(key.startswith(layout.CLAIM) for key in params)
        released = tags.get(layout.RELEASED, "0") == str(latest)
        holder = tags.get(layout.WRITER) if released else params[f"{layout.CLAIM}{latest}"]
        return _Claims(
            latest, Holder.model_validate_json(holder) if holder else None, tags.get(layout.WRITER)
        )

    def _guard(self) -> None:
        if self._loss:
            raise StoreError(self._loss)
        if time.time() > self._trusted_until:
            self._confirm()

    def _confirm(self) -> None:
        asked = time.time()
        claims = self._read()
        if claims.latest != self._number:
            self._loss = (
                f"The sweep {self._name!r} was taken over by {claims.holder or 'a later attempt'} while this"
                " one was out of touch with the store. This one has stopped, and wrote nothing since."
            )
            raise StoreError(self._loss)
        self._trusted_until = asked + TRUST_SECONDS

    def _renew(self) -> None:
        self._confirm()
        renewed = self._me.model_copy(update={"renewed": time.time()})
        self._backend.change(self._run_id, Change(tags={layout.WRITER: renewed.model_dump_json()}))

    def _beat(self) -> None:
        while not self._ending.wait(RENEW_SECONDS) and not self._loss:
            with suppress(StoreError):  # whoever writes next meets the same fault, and reports it
                self._backend.persist(self._renew)


def _place(store: "Store") -> str:
    return str(store.folder or "")


@cache
def _process_table() -> str:
    """Tells apart the machines and containers that share a host name. Only Linux says."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    return ""
