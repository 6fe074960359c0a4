"""A small study as a user would lay it out, and two ways to run it: in this process, or as the command."""

import contextlib
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib
import psutil
import pytest

import fuzzy_rllib
from fuzzy_rllib.deploy.registering import Registration
from fuzzy_rllib.execution.pool import Pool
from fuzzy_rllib.records import Failure
from fuzzy_rllib.running import completing
from fuzzy_rllib.tracking import database
from fuzzy_rllib.tracking.store import Store

PLANT = '''
import os
import time
from pathlib import Path

import gymnasium
import numpy as np

BONUS = 0.0


class Line(gymnasium.Env):
    """Steer a point to the origin in eight steps."""

    observation_space = gymnasium.spaces.Box(-3, 3, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, trouble=None, push=0.2, patience=0):
        print("the plant says hello")
        self.trouble, self.push, self.patience = trouble, push, patience

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1)
        return np.float32([self.x]), {}

    def step(self, action):
        if self.trouble == "raise":
            raise RuntimeError("the [red]valve[/red] is stuck")
        if self.trouble == "breakpoint":
            self.trouble = None
            breakpoint()
        self.patience -= 1
        while self.trouble == "hang" and self.patience < 0 and Path("hang").exists():
            Path("hanging").touch()
            time.sleep(0.1)
        if self.trouble == "crash once" and not Path("crashed").exists():
            Path("crashed").touch()
            os._exit(1)
        self.x += self.push if action else -self.push
        return np.float32([self.x]), BONUS - abs(self.x), False, False, {}


gymnasium.register("Line-v0", Line, max_episode_steps=8)
'''

PPO = {"name": "ppo", "env_steps": 128, "rollout_steps": 64, "num_envs": 4, "minibatch_size": 32, "epochs": 1}
SWEEP = {
    "name": "line",
    "env": "plant:Line-v0",
    "seeds": 2,
    "algorithm": PPO | {"critic_hidden": [4]},
    "policy": {"name": "tsk", "rules": 2},
    "evaluation": {"episodes": 2, "validations": 2, "validation_episodes": 2},
}


class InlinePool(Pool):
    """Runs jobs in this process, the newest first, so that they end in another order than they began."""

    def __init__(self, cpus):
        super().__init__(cpus)
        self.most_at_once = 0
        self.done = []
        """The work of each job, as it ended."""

    def _send(self, message):
        self._orders = [*getattr(self, "_orders", []), message]
        self.most_at_once = max(self.most_at_once, self.busy)

    def stop(self):
        pass

    def wait(self):
        order = self._orders.pop()
        job = self._running.pop(order.number).job
        work = pickle.loads(order.work)
        try:
            result = work(job.on_report)
        except Exception as error:
            job.on_failure(Failure(str(error), ""))
        else:
            job.on_result(result)
        self.done.append(work)

    @property
    def cohorts(self):
        return [work.args[1] for work in self.done if work.func.__name__ == "train"]


class Study:
    def __init__(self, folder):
        self.folder, self.sweep, self.store = folder, folder / "sweep.yaml", folder / "fuzzy-store"
        self.plant = folder / "plant.py"
        self.plant.write_text(PLANT)
        self.write()

    def write(self, **keys):
        self.sweep.write_text(json.dumps(SWEEP | keys))

    def edit_plant(self):
        self.plant.write_text(PLANT.replace("BONUS = 0.0", "BONUS = 1.0"))

    def run(self, *overrides, pool=None):
        """`run` without Ray, report or registry. `self.pool` then tells what the workers were given."""
        self.pool = pool or InlinePool(1)
        with pytest.MonkeyPatch.context() as patch, contextlib.chdir(self.folder):
            patch.setattr(completing, "publish", lambda sweep: None)
            patch.setattr(completing, "register_winner", lambda sweep: Registration())
            return completing.complete(self.sweep, overrides, Store(self.store), self.pool, quiet=False)

    def plan(self, *overrides):
        return fuzzy_rllib.plan(self.sweep, overrides, store=self.store)

    def stored(self):
        return Store(self.store).read("line")

    def runs(self):
        return {(run.variant, run.seed): run for run in self.stored().runs()}

    def weights(self):
        return {key: run.weights_sha256 for key, run in self.runs().items()}

    def mlflow_states(self):
        sweep = self.stored()
        return {run.info.status for run in sweep.store.client.search_runs([sweep.experiment_id])}


class Command:
    """`fuzzy-rllib` in a process group of its own, with an empty home and temporary folder."""

    def __init__(self, study, *words, program=(sys.executable, "-m", "fuzzy_rllib"), environment=os.environ):
        self.home = Path(tempfile.mkdtemp(dir=study.folder, prefix="home"))
        self._temp = tempfile.TemporaryDirectory(dir="/tmp", prefix="t")  # short enough for Ray's sockets
        self.temp = Path(self._temp.name)
        places = {"HOME": self.home, "TMPDIR": self.temp, "MPLCONFIGDIR": matplotlib.get_cachedir()}
        self.process = subprocess.Popen(
            [*program, *words],
            cwd=study.folder,
            env={**environment, **places},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )

    def finish(self, typed=""):
        self.out, self.err = self.process.communicate(typed, timeout=600)
        return self.process.returncode

    def wait_for(self, condition):
        deadline = time.monotonic() + 600
        while not condition():
            assert self.process.poll() is None, self.process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.5)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def litter(self):
        """Torch's cache of compiled code is meant to last."""
        found = [*self.home.iterdir(), *self.temp.iterdir()]
        return [path.name for path in found if not path.name.startswith("torchinductor_")]

    def close(self):
        self.process.kill()
        self.process.communicate()
        self._temp.cleanup()


@pytest.fixture(scope="session")
def new_study(tmp_path_factory):
    """Makes studies whose empty store is a copy, since MLflow takes seconds to build its tables."""
    empty = tmp_path_factory.mktemp("empty")
    database.create(empty / "mlflow.db")

    def make(with_store=True):
        study = Study(tmp_path_factory.mktemp("study"))
        if with_store:
            shutil.copytree(empty, study.store)
        return study

    return make


@pytest.fixture
def study(new_study):
    return new_study()


@pytest.fixture(scope="session")
def inline_pool():
    return InlinePool


@pytest.fixture(scope="module")
def start():
    started = []

    def start(*arguments, **keywords):
        started.append(Command(*arguments, **keywords))
        return started[-1]

    yield start
    for command in started:
        command.close()
