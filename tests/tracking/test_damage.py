"""Stores that a power cut, another program or a later MLflow has changed."""

import sqlite3
from contextlib import closing

import pytest

import fuzzy_rllib
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import layout


def change(store, script):
    with closing(sqlite3.connect(store.database)) as database:
        database.executescript(script)


def test_a_damaged_file_of_a_run_is_named(store, made_up):
    sweep = made_up.sweep(store, {"fuzzy": [8]})
    (run,) = sweep.runs()
    readers = [
        ("curve.json", lambda: sweep.curve(run)),
        ("curve.json", lambda: sweep.curves("fuzzy")),
        ("tables.json", lambda: sweep.tables("fuzzy")),
        ("scores.json", lambda: store.read("demo").runs()),
    ]
    for file, read in readers:
        next(store.folder.rglob(file)).write_bytes(b"")
        with pytest.raises(InputError, match=f"{file} of 'seed 0 of fuzzy' .* is damaged"):
            read()


def test_a_damaged_plan_hides_no_other_sweep_and_is_restored_by_running_again(store, made_up):
    plan = made_up.sweep(store, {"fuzzy": [8]}).plan
    next(store.folder.rglob(layout.PLAN)).write_bytes(b"")
    made_up.sweep(store, {"fuzzy": [3]}, name="other")
    assert [row["name"] for row in fuzzy_rllib.list_sweeps(store=store.folder)] == ["other"]
    with pytest.raises(InputError, match="has lost its plan"):
        store.read("demo")
    with store.writing(plan) as writer:
        assert writer.need(plan.variants[0].runs[0]) is None
    assert store.read("demo").runs()[0].score("default", "return") == 8


def test_points_that_a_later_schema_refuses_are_not_dropped_in_silence(store, made_up):
    change(store, "ALTER TABLE metrics ADD COLUMN origin TEXT CHECK (origin IS NOT NULL)")
    with pytest.raises(InputError, match=r"Cannot write .* constraint failed"):
        made_up.sweep(store, {"fuzzy": [8]})


def test_artifacts_that_a_server_keeps_are_not_taken_for_moved_ones(store, made_up):
    made_up.sweep(store, {"fuzzy": [8]})
    change(store, "UPDATE experiments SET artifact_location = 'mlflow-artifacts:/1' WHERE name = 'demo'")
    store.follow_move()
    assert store.client.get_experiment_by_name("demo").artifact_location == "mlflow-artifacts:/1"
