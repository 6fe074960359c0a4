"""The driver: one Tuner that turns each of the command's orders into a trial, until it is ended.

Tune drops a worker as soon as no trial wants it, and a new one spends seconds importing torch and RLlib. So
a worker with no order (at start-up, before a teacher ends, between a search's batches) runs a standby trial,
which gives way to the next order.
"""

import os
import queue
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial

from fuzzy_rllib.execution.messages import Lost, Order, Report, Result, Start
from fuzzy_rllib.execution.worker import Parcel, run_trial

_OBJECT_STORE_BYTES = 256 * 2**20  # only checkpoints pass through it; the default is 30% of memory
_NEXT_ORDER_WAIT = 0.05  # seconds; the command answers a result sooner than a standby trial could start


def serve(command: Connection, scratch: Path) -> None:
    start: Start = command.recv()
    orders = _Orders(command, start)
    os.environ.update(
        RAY_CHDIR_TO_TRIAL_DIR="0",
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        TUNE_GLOBAL_CHECKPOINT_S="1000000000",  # MLflow is the record, so Tune's snapshots are never read
        TUNE_MAX_PENDING_TRIALS_PG=str(start.workers),
    )
    ray.init(
        address="local",
        num_cpus=start.workers,
        num_gpus=0,
        object_store_memory=_OBJECT_STORE_BYTES,
        include_dashboard=False,
        log_to_driver=False,
        _temp_dir=str(scratch),
    )
    tune.Tuner(
        run_trial,
        tune_config=tune.TuneConfig(
            search_alg=orders,
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            storage_path=str(scratch / "tune"),
            stop=orders.gives_way,
            callbacks=[_Relay(orders)],
            verbose=0,
        ),
    ).fit()


class _Orders(tune.search.Searcher):
    """Suggests each order as it arrives, and a standby trial for each worker that is left over."""

    def __init__(self, command: Connection, start: Start) -> None:
        super().__init__()
        self.command = command
        self._start = start
        self._arrived: queue.SimpleQueue[Order] = queue.SimpleQueue()
        self._standing_by: set[str] = set()
        self.running: dict[str, int] = {}  # trial id -> order number
        # In a thread, or the command and the driver could each wait for the other to read.
        threading.Thread(target=self._receive, daemon=True).start()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher for `Tuner.restore`, which is never used

    def _receive(self) -> None:
        while True:
            self._arrived.put(self.command.recv())

    def _spare_workers(self) -> int:
        return self._start.workers - len(self.running) - len(self._standing_by)

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        spare = self._spare_workers() > 0
        try:
            order = self._arrived.get(block=spare, timeout=_NEXT_ORDER_WAIT)
        except queue.Empty:
            if not spare:
                return None
            self._standing_by.add(trial_id)
            return {"start": self._start, "parcel": None}
        self.running[trial_id] = order.number
        return {"start": self._start, "parcel": Parcel(order.work)}

    def gives_way(self, trial_id: str, result: dict[str, Any]) -> bool:
        return trial_id in self._standing_by and self._spare_workers() < 0

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._standing_by.discard(trial_id)


class _Relay(tune.Callback):
    """Passes what trials report to the command, and takes it out of what Tune keeps."""

    def __init__(self, orders: _Orders) -> None:
        self._orders = orders

    def on_trial_result(self, trial: Trial, result: dict[str, Any], **_: Any) -> None:
        command, running = self._orders.command, self._orders.running
        if "items" in result:
            trial.config["parcel"].take()
            command.send(Report(running[trial.trial_id], result.pop("items")))
        if "result" in result:
            command.send(Result(running.pop(trial.trial_id), result.pop("result")))

    def on_trial_error(self, trial: Trial, **_: Any) -> None:
        command, running = self._orders.command, self._orders.running
        if trial.trial_id in running:
            command.send(Lost(running.pop(trial.trial_id), trial.get_error() or ""))
