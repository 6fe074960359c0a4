"""The driver: one Tuner that turns each of the command's orders into a trial, until it is ended.

Tune drops a worker as soon as no trial wants it, and a new one spends seconds importing torch and RLlib. So
a worker with no order (at start-up, before a teacher ends, between a search's batches) runs a standby trial,
which gives way to the next order. On a cluster it is ended for other jobs, and after an idle while.
"""

import os
import pickle
import queue
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial

from fuzzy_rllib.execution.local_ray import start_private_ray
from fuzzy_rllib.execution.messages import Demand, Join, Lost, Order, Report, Result, Room, Start, Unfit
from fuzzy_rllib.execution.software import software
from fuzzy_rllib.execution.worker import Parcel, run_trial

_NEXT_ORDER_WAIT = 0.05  # seconds; the command answers a result sooner than a standby trial could start
_IDLE_SECONDS = 20  # for which a cluster's worker stands by after it was last wanted


def serve(command: Connection, scratch: Path) -> None:
    os.environ.update(
        RAY_CHDIR_TO_TRIAL_DIR="0",
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        TUNE_MAX_PENDING_TRIALS_PG="1000000000",  # `_Orders` decides
    )
    # MLflow is the record. No setting stops Tune from saving its first trials, at 20 times their size.
    TuneController.checkpoint = lambda *_, **__: None
    orders = _Orders(command)
    first = command.recv()
    if on_a_cluster := isinstance(first, Join):
        resources = first.resources
        ray.init(address=os.environ["RAY_ADDRESS"], log_to_driver=False)
        _in_background(partial(_follow_the_cluster, orders, resources))
        orders.begin(command.recv())
    else:
        resources, orders.workers = {"CPU": 1}, first.workers
        orders.begin(first)
        start_private_ray(first.workers, scratch)
    trial = partial(run_trial, orders.start, software())
    tune.Tuner(
        tune.with_resources(trial, tune.PlacementGroupFactory([resources])),
        tune_config=tune.TuneConfig(
            search_alg=orders,
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name=scratch.name,
            storage_path=str(scratch / "tune"),
            stop=orders.gives_way,
            callbacks=[_Relay(orders, on_a_cluster)],
            verbose=0,
        ),
    ).fit()


def _in_background(task: Callable[[], None]) -> None:
    """The driver cannot do without the task, so it ends with it, and the command starts another."""

    def run() -> None:
        try:
            task()
        except Exception:
            traceback.print_exc()
        os._exit(1)

    threading.Thread(target=run, daemon=True).start()


def _follow_the_cluster(orders: "_Orders", resources: dict[str, float]) -> None:
    from fuzzy_rllib.execution.sharing import Tenancy

    tenancy = Tenancy(resources)
    if not tenancy.can_be_met():
        orders.tell(Unfit(list(tenancy.nodes().values())))
    told = earlier = tenancy.room(wanted=0)
    orders.tell(Room(told))
    demands: deque[int] = deque(maxlen=_IDLE_SECONDS)
    while True:
        room = tenancy.room(orders.demand)
        if room == earlier != told:  # twice in a row, since Ray's tables are not read at one instant
            orders.tell(Room(told := room))
        earlier = room
        demands.append(orders.demand)
        orders.workers = min(told, max(demands))
        time.sleep(1)


class _Orders(tune.search.Searcher):
    """Suggests each order as it arrives, and a standby trial for each worker that is left over."""

    def __init__(self, command: Connection) -> None:
        super().__init__()
        self.workers = self.demand = 0
        self.running: dict[str, int] = {}  # trial id -> order number
        self._command, self._sending = command, threading.Lock()
        self._arrived: queue.SimpleQueue[Order] = queue.SimpleQueue()
        self.unstarted: set[str] = set()  # trials of orders that have no worker yet
        self.standing_by: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher for `Tuner.restore`, which is never used

    def begin(self, start: Start) -> None:
        self.start, self.demand = start, start.workers
        _in_background(self._receive)  # or the command and the driver could each wait for the other to read

    def tell(self, message: object) -> None:
        with self._sending:
            self._command.send(message)

    def _receive(self) -> None:
        while True:
            match self._command.recv():
                case Demand(workers):
                    self.demand = workers
                case order:
                    self._arrived.put(order)

    def _spare_workers(self) -> int:
        return self.workers - len(self.running) - len(self.standing_by)

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        spare = self._spare_workers() > 0
        try:
            order = self._arrived.get(block=spare, timeout=_NEXT_ORDER_WAIT)
        except queue.Empty:
            if not spare:
                return None
            self.standing_by.add(trial_id)
            return {"parcel": None}
        self.running[trial_id] = order.number
        self.unstarted.add(trial_id)
        return {"parcel": Parcel(order.work)}

    def gives_way(self, trial_id: str, result: dict[str, Any]) -> bool:
        """A trial ends only if another will take its worker, which Tune would otherwise keep for ever."""
        if "result" in result:
            return self._spare_workers() >= 0
        return self.is_surplus(trial_id) and bool(self.unstarted)

    def is_surplus(self, trial_id: str) -> bool:
        return trial_id in self.standing_by and self._spare_workers() < 0

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.standing_by.discard(trial_id)
        self.unstarted.discard(trial_id)


class _Relay(tune.Callback):
    """Passes what trials report to the command, and takes it out of what Tune keeps."""

    def __init__(self, orders: _Orders, on_a_cluster: bool) -> None:
        self._orders, self._on_a_cluster = orders, on_a_cluster

    def on_trial_start(self, trial: Trial, **_: Any) -> None:
        self._orders.unstarted.discard(trial.trial_id)

    def on_trial_result(self, trial: Trial, result: dict[str, Any], **_: Any) -> None:
        orders, tell, running = self._orders, self._orders.tell, self._orders.running
        if orders.is_surplus(trial.trial_id) and not result["done"]:
            orders.standing_by.remove(trial.trial_id)
            ray.kill(trial.temporary_state.ray_actor)  # which gives its resources back to the cluster
        if "items" in result:
            trial.config["parcel"].take()
            tell(Report(running[trial.trial_id], result.pop("items")))
        if "result" in result:
            tell(Result(running.pop(trial.trial_id), result.pop("result")))
            orders.standing_by.add(trial.trial_id)  # until it ends, which may be at once

    def on_trial_error(self, trial: Trial, **_: Any) -> None:
        if trial.trial_id in self._orders.running:
            trial.config["parcel"].take()
            error = pickle.loads(Path(file).read_bytes()) if (file := trial.pickled_error_file) else None
            details = Path(trial.error_file).read_text() if trial.error_file else ""
            with_its_node = self._on_a_cluster and _tells_of_a_lost_node(error)
            self._orders.tell(Lost(self._orders.running.pop(trial.trial_id), details, with_its_node))


def _tells_of_a_lost_node(error: Exception | None) -> bool:
    """A node that lives tells Ray how its worker ended. Of any other death Ray has no such account."""
    died = isinstance(error, ray.exceptions.RayActorError) and not error.actor_init_failed
    return died and "Worker exit type" not in str(error)
