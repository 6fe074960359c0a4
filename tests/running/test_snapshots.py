"""`run` stores snapshots, hands them to the next attempt or to a longer run, and says so."""

import pickle
from collections import Counter

import pytest

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import Snapshot
from fuzzy_rllib.running.resuming import INTERVAL_VARIABLE

ENV = {"id": "CartPole-v1", "kwargs": {"max_episode_steps": 20}}
DQN = {"name": "dqn", "env_steps": 24, "learning_starts": 8, "batch_size": 4}


@pytest.fixture(autouse=True)
def before_every_iteration(monkeypatch):
    monkeypatch.setenv(INTERVAL_VARIABLE, "0")


@pytest.fixture(scope="module")
def interrupted_at(inline_pool):
    class Interrupted(inline_pool):
        """Gets Ctrl-C once the snapshots of this step have been reported."""

        def __init__(self, steps):
            super().__init__(1)
            self.steps = steps

        def wait(self):
            order = self._orders.pop()
            job = self._running[order.number].job

            def report(items):
                job.on_report(items)
                if any(isinstance(item, Snapshot) and item.env_steps == self.steps for item in items):
                    raise KeyboardInterrupt

            pickle.loads(order.work)(report)

    return Interrupted


def record_of(study):
    """All that the store says of each run's result, and the values of the curve that MLflow shows."""
    sweep = study.stored()
    return {
        run.seed: (
            sweep.checkpoint(run),
            run.test,
            sweep.curve(run),
            Counter(
                (point.step, point.value)
                for point in sweep.store.client.get_metric_history(run.run_id, "validation/return")
            ),
        )
        for run in sweep.runs()
    }


def snapshot_files(study):
    return sorted(study.store.rglob("snapshot.safetensors"))


def test_an_interrupted_sweep_resumes_from_what_is_sound(new_study, interrupted_at, capsys):
    undisturbed, study = new_study(), new_study()
    for each in (undisturbed, study):
        each.write(env=ENV, algorithm=DQN, seeds=3)
    undisturbed.run()
    with pytest.raises(KeyboardInterrupt):
        study.run(pool=interrupted_at(17))
    damaged, _, _ = snapshot_files(study)
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"?")

    assert study.run()["problems"] == []
    said = capsys.readouterr().err
    assert "default: 2 runs resuming from step 17 of 24" in said
    assert "default: 1 run starting over, since the snapshot is damaged" in said
    assert record_of(study) == record_of(undisturbed)
    assert snapshot_files(study) == []  # a longer DQN run would explore differently


def test_raising_env_steps_continues_and_no_other_change_does(new_study, capsys):
    direct, study = new_study(), new_study()
    for each in (direct, study):
        each.write(env=ENV)
    direct.run("algorithm.env_steps=256")
    study.run()
    study.run("algorithm.env_steps=256")
    assert "default: 2 runs continuing an earlier run from step 128 of 256" in capsys.readouterr().err
    assert record_of(study) == record_of(direct)
    assert len(snapshot_files(study)) == 4

    for change in (["algorithm.env_steps=64"], ["algorithm.gamma=0.9"]):
        study.run("seeds=1", *change)
        assert [job.resuming.stored for job in study.pool.cohorts] == [{}]


def test_an_interval_that_is_no_number_is_refused(study, monkeypatch):
    monkeypatch.setenv(INTERVAL_VARIABLE, "soon")
    with pytest.raises(InputError, match=f"{INTERVAL_VARIABLE} should be a number of seconds, but is 'soon'"):
        study.run()
