"""The pool, on real Ray."""

import os
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest

from fuzzy_rllib.execution.local_ray import RayStoppedError
from fuzzy_rllib.execution.messages import Lost
from fuzzy_rllib.execution.pool import ATTEMPTS, NODE_LOSSES, Job, Pool, WorkerDied

CHORES = """
import os, sys

def describe(report):
    for item in range(100):
        report([item])
    return os.getpid(), os.getcwd(), os.environ["HOME"], "torch" in sys.modules

def echo(data, report):
    return data

def pause(report):
    breakpoint()

def leave(report):
    sys.exit(3)

def die(report):
    os._exit(1)
"""


class Chore(Job):
    def __init__(self, work):
        self.work, self.attempts, self.items, self.ending = work, 0, [], None

    def begin(self):
        self.attempts += 1
        return self.work

    def on_report(self, items):
        self.items += items

    def on_result(self, result):
        self.ending = result

    on_failure = on_result


@pytest.fixture(scope="module")
def chores(tmp_path_factory):
    """A module that only the caller's own path can find."""
    folder = tmp_path_factory.mktemp("chores")
    (folder / "chores.py").write_text(CHORES)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield __import__("chores")
    del sys.modules["chores"]


@pytest.fixture(scope="module")
def pool(chores):
    with Pool(1) as pool:
        pool.start(1, [])
        yield pool


def do(pool, work):
    pool.submit(chore := Chore(work))
    while pool.busy:
        pool.wait()
    return chore


def test_a_worker_is_reused_and_has_the_callers_surroundings(pool, chores):
    first, second = do(pool, chores.describe), do(pool, chores.describe)
    assert first.items == list(range(100))
    assert first.ending == second.ending
    assert first.ending[0] != os.getpid()
    assert first.ending[1:] == (str(Path.cwd()), str(Path.home()), False)


def test_a_worker_is_within_reach_of_nice_and_of_the_guard(pool, chores):
    worker = do(pool, chores.describe).ending[0]
    [driver] = psutil.Process(pool._driver._guard.pid).children()
    assert os.getpgid(worker) == driver.pid
    assert os.getsid(worker) == os.getsid(0)  # Linux shares the cores between sessions before it heeds `nice`
    assert psutil.Process(worker).nice() == psutil.Process().nice()


def test_large_work_and_results_pass(pool, chores):
    data = bytes(range(256)) * 100_000
    assert do(pool, partial(chores.echo, data)).ending == data


@pytest.mark.parametrize(("name", "reason"), [("pause", "run --debug"), ("leave", "SystemExit: 3")])
def test_work_that_raises_is_not_tried_again(pool, chores, name, reason):
    chore = do(pool, getattr(chores, name))
    assert chore.attempts == 1
    assert reason in chore.ending.reason
    assert f"in {name}" in chore.ending.traceback


def test_a_worker_that_always_dies_is_given_up(pool, chores):
    chore = do(pool, chores.die)
    assert chore.attempts == ATTEMPTS
    assert isinstance(chore.ending, WorkerDied)


def test_a_dead_ray_is_cleared_away_and_started_again(pool, chores):
    worker = psutil.Process(do(pool, chores.describe).ending[0])
    guard = psutil.Process(pool._driver._guard.pid)
    scratch, processes = Path(guard.cwd()), guard.children(recursive=True)
    next(process for process in processes if process.name() == "raylet").kill()
    worker.kill()
    chore = do(pool, partial(chores.echo, "again"))
    assert chore.ending == "again"
    assert not scratch.exists()
    assert not [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


def test_a_ray_that_never_starts_is_an_error_that_quotes_it(tmp_path, monkeypatch):
    (tmp_path / "ray.py").write_text("raise SystemExit('no Ray today')")
    monkeypatch.syspath_prepend(tmp_path)
    with Pool(1) as pool:
        pool.start(1, [])
        with pytest.raises(RayStoppedError, match=r"run the sweep again(.|\n)*no Ray today"):
            do(pool, print)


@pytest.mark.parametrize(
    ("deaths", "ending"),
    [
        ([True] * (NODE_LOSSES - 1) + [False] * (ATTEMPTS - 1), None),
        ([True] * NODE_LOSSES, "was lost 20 times"),
        ([False, True, False, True, False], "died 3 times"),
    ],
)
def test_lost_nodes_are_counted_apart_from_crashes(inline_pool, deaths, ending):
    pool = inline_pool(1)
    pool.submit(chore := Chore(print))
    for number, with_its_node in enumerate(deaths):
        pool._receive(Lost(number, "", with_its_node))
    assert ending in chore.ending.reason if ending else (chore.ending, pool.busy) == (None, 1)
