import json
import math
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from mlflow.entities import ViewType

import fuzzy_rllib
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import CurvePoint, Failure, RunOutcome
from fuzzy_rllib.search.records import Search, SearchTrial
from fuzzy_rllib.tracking import backlog, layout, remote
from fuzzy_rllib.tracking.store import Store


@pytest.fixture(params=["folder", "team server", "stock server"])
def any_store(request):
    if request.param == "stock server":
        return Store(tracking_uri=request.getfixturevalue("served").address)
    return (
        request.getfixturevalue("store")
        if request.param == "folder"
        else request.getfixturevalue("team").store
    )


def is_stock(store):
    """MLflow itself cannot delete a metric."""
    return not store.folder and not store.login


def mlflow_runs(sweep):
    """The seeds' runs, as MLflow's own client sees them, deleted ones included."""
    return sweep.store.client.search_runs([sweep.experiment_id], "tags.kind = 'run'", ViewType.ALL)


def history(sweep, run, key):
    return sorted(
        (metric.step, metric.value) for metric in sweep.store.client.get_metric_history(run.run_id, key)
    )


def test_a_run_holds_its_settings_curves_scores_and_checkpoint(any_store, made_up, name):
    sweep = made_up.sweep(
        any_store, {"fuzzy": [8, {"score": 5, "tables": {"usage": {"share": [0.5]}}}]}, name=name
    )
    run = sweep.run("fuzzy", 0)
    assert (run.status, run.env_steps, run.updates, run.rules) == ("finished", 400, 40, 2)
    assert run.test["default"]["return"] == [7, 9]
    assert sweep.checkpoint(run) == b"fuzzy 0"
    assert sweep.curve(run) == made_up.curve(0, 8)
    assert sweep.tables("fuzzy")[1] == {"usage": {"share": [0.5]}}

    stock = any_store.client.get_run(run.run_id)
    assert (stock.info.status, stock.info.run_name) == ("FINISHED", "seed 0 of fuzzy")
    assert stock.data.params.items() >= {"policy.rules": "2", "env.id": "CartPole-v1", "seed": "0"}.items()
    assert stock.data.metrics["test/default/return"] == 8
    assert history(sweep, run, "validation/return") == [(100, 2), (200, 4), (300, 6), (400, 8)]
    assert history(sweep, run, "vs_updates/validation/return") == [(10, 2), (20, 4), (30, 6), (40, 8)]
    assert layout.CHECKPOINT in [file.path for file in any_store.client.list_artifacts(run.run_id)]


def test_a_retry_drops_the_earlier_attempts_points_and_traceback(any_store, made_up, name):
    variant = made_up.variant("fuzzy", seeds=1)
    plan, first_value = made_up.plan(variant, name=name), 2 if is_stock(any_store) else -1
    with any_store.writing(plan) as writer:
        writer.start(variant, [0])
        writer.log_points(
            variant, [CurvePoint(0, 100, 10, {"validation/return": first_value, "train/only_once": 1})]
        )
        writer.finish(variant, RunOutcome(0, failure=Failure("the tank burst", "Traceback: tank.py")))
    sweep = any_store.read(name)
    failed = sweep.run("fuzzy", 0)
    assert (failed.status, failed.reason, sweep.need(variant.runs[0])) == (
        "failed",
        "the tank burst",
        "train",
    )
    assert sweep.file(failed, layout.TRACEBACK) == b"Traceback: tank.py"

    sweep = made_up.sweep(any_store, {"fuzzy": [8]}, name=name)
    (stock,) = mlflow_runs(sweep)
    assert history(sweep, sweep.run("fuzzy", 0), "validation/return") == [
        (100, 2),
        (200, 4),
        (300, 6),
        (400, 8),
    ]
    assert ("train/only_once" in stock.data.metrics) == is_stock(any_store)
    assert "reason" not in stock.data.tags
    assert layout.TRACEBACK not in [file.path for file in any_store.client.list_artifacts(stock.info.run_id)]


def test_new_conditions_evaluate_again_and_leave_no_stale_metric(any_store, made_up, name):
    before = made_up.sweep(any_store, {"fuzzy": [8]}, name=name).run("fuzzy", 0)
    variant = made_up.variant("fuzzy", seeds=1, conditions=["stress"])
    with any_store.writing(made_up.plan(variant, name=name)) as writer:
        assert any_store.read(name).run("fuzzy", 0).status == "pending"
        assert (writer.need(variant.runs[0]), writer.checkpoint(variant.runs[0])) == ("evaluate", b"fuzzy 0")
        writer.start(variant, [0], evaluate_only=True)
        writer.finish(variant, made_up.outcome(variant, 0, 3, trained=False))
        assert writer.need(variant.runs[0]) is None

    sweep = any_store.read(name)
    after, (stock,) = sweep.run("fuzzy", 0), mlflow_runs(sweep)
    assert (after.weights_sha256, list(after.test)) == (before.weights_sha256, ["stress"])
    assert after.run_id == before.run_id
    tested = {key: value for key, value in stock.data.metrics.items() if key.startswith("test/")}
    earlier = {"test/default/return": 8, "test/default/error": -8} if is_stock(any_store) else {}
    assert tested == {"test/stress/return": 3, "test/stress/error": -3} | earlier
    assert len(history(sweep, after, "validation/return")) == 4
    assert (stock.data.params["seed"], stock.info.status) == ("0", "FINISHED")


def test_a_superseded_run_is_kept_out_of_results_and_comes_back(store, made_up):
    first = made_up.sweep(store, {"fuzzy": [8]})
    changed = made_up.variant("fuzzy", seeds=1, setting="other")
    with store.writing(made_up.plan(changed)) as writer:
        assert store.read("demo").run("fuzzy", 0).status == "pending"
        made_up.train(writer, changed, [3])
    sweep = store.read("demo")
    assert [run.score("default", "return") for run in sweep.runs()] == [3]
    marks = {
        run.data.metrics["test/default/return"]: run.data.tags["superseded"] for run in mlflow_runs(sweep)
    }
    assert marks == {8: "true", 3: "false"}

    with store.writing(first.plan) as writer:
        assert writer.need(first.plan.variants[0].runs[0]) is None
    assert store.read("demo").runs() == first.runs()
    assert store.client.get_run(first.runs()[0].run_id).data.tags["superseded"] == "false"
    assert len(store.client.list_artifacts(first.summary_run_id, "plans")) == 3


def test_variants_with_one_identity_share_a_run_and_keep_their_own_scores(store, made_up):
    calm = made_up.variant("calm", seeds=1, setting="same")
    windy = made_up.variant("windy", seeds=1, setting="same", conditions=["wind"])
    with store.writing(made_up.plan(calm, windy).model_copy(update={"families": []})) as writer:
        made_up.train(writer, calm, [8])
        assert writer.need(windy.runs[0]) == "evaluate"
        writer.start(windy, [0], evaluate_only=True)
        writer.finish(windy, made_up.outcome(windy, 0, 3, trained=False))
    sweep = store.read("demo")
    assert len(mlflow_runs(sweep)) == 1
    assert sweep.run("calm", 0).score("default", "return") == 8
    assert sweep.run("windy", 0).score("wind", "return") == 3


def test_a_failed_evaluation_keeps_the_training(store, made_up):
    variant = made_up.variant("fuzzy", seeds=1)
    with store.writing(made_up.plan(variant)) as writer:
        training = made_up.outcome(variant, 0, 8).training
        writer.finish(variant, RunOutcome(0, training, failure=Failure("no wind", "Traceback")))
    sweep = store.read("demo")
    assert (sweep.runs()[0].status, sweep.runs()[0].reason) == ("failed", "evaluation failed: no wind")
    assert sweep.need(variant.runs[0]) == "evaluate"


def test_a_run_is_finished_again_when_the_condition_that_failed_is_dropped(store, made_up):
    first, windy = (
        made_up.sweep(store, {"fuzzy": [8]}),
        made_up.variant("fuzzy", seeds=1, conditions=["wind"]),
    )
    with store.writing(made_up.plan(windy)) as writer:
        writer.finish(windy, RunOutcome(0, failure=Failure("no wind", "Traceback")))
    with store.writing(first.plan):
        (stock,) = mlflow_runs(first)
    assert (stock.info.status, stock.data.tags["status"]) == ("FINISHED", "finished")
    assert stock.data.metrics["test/default/return"] == 8


def test_a_diverged_run_has_a_reason_and_only_finite_metrics(store, made_up):
    sweep = made_up.sweep(
        store, {"fuzzy": [{"score": math.inf, "validation": math.nan, "status": "diverged"}]}
    )
    run, (stock,) = sweep.run("fuzzy", 0), mlflow_runs(sweep)
    assert (run.status, run.reason, stock.data.tags["status"]) == ("diverged", "the loss was NaN", "diverged")
    assert math.isnan(run.score("default", "return"))
    assert all(abs(value) < 1e6 for value in stock.data.metrics.values())
    assert sweep.need(sweep.plan.variants[0].runs[0]) is None


def test_curves_appear_during_training_and_ctrl_c_leaves_nothing_running(store, made_up, monkeypatch):
    monkeypatch.setattr(backlog, "CHORE_SECONDS", 0)
    variant = made_up.variant("fuzzy", seeds=2)
    warm_up = [CurvePoint(0, steps, 0, {"train/return": steps}) for steps in (10, 20)]

    def interrupted():
        with store.writing(made_up.plan(variant)) as writer:
            writer.start(variant, [0])
            writer.log_points(variant, warm_up)
            writer.adopt(made_up.plan(variant))
            writer.catch_up()
            sweep = store.read("demo")
            assert [run.status for run in sweep.runs()] == ["running", "pending"]
            assert history(sweep, sweep.runs()[0], "train/return") == [(10, 10), (20, 20)]
            assert history(sweep, sweep.runs()[0], "vs_updates/train/return") == [(0, 10)]
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    sweep = store.read("demo")
    assert [run.status for run in sweep.runs()] == ["interrupted", "pending"]
    assert not store.client.search_runs([sweep.experiment_id], "attributes.status = 'RUNNING'")


def test_a_second_writer_is_refused_until_the_first_is_killed(store, made_up):
    plan = made_up.plan(made_up.variant("fuzzy", seeds=1))
    script = """if True:
        import sys
        from fuzzy_rllib.records import Plan
        from fuzzy_rllib.tracking.store import Store
        plan = Plan.model_validate_json(sys.argv[2])
        with Store(sys.argv[1]).writing(plan) as writer:
            writer.start(plan.variants[0], [0])
            print(writer.catch_up(), flush=True)
            input()
    """
    words = [sys.executable, "-c", script, str(store.folder), plan.model_dump_json()]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with (
            pytest.raises(InputError, match=f"already being run, by process {first.pid}"),
            store.writing(plan),
        ):
            pass
        assert store.read("demo").runs()[0].status == "running"
        first.kill()
    assert store.read("demo").runs()[0].status == "interrupted"
    with store.writing(plan):
        assert mlflow_runs(store.read("demo"))[0].info.status == "KILLED"


def test_a_writer_on_another_host_counts_until_its_lease_runs_out(store, made_up, monkeypatch):
    plan = made_up.plan(made_up.variant("fuzzy"))
    with store.writing(plan):
        monkeypatch.setattr("socket.gethostname", lambda: "laptop")
        assert store.read("demo").is_running
        later = time.time() + 600
        monkeypatch.setattr("time.time", lambda: later)
        assert not store.read("demo").is_running


def test_a_fault_in_storing_is_raised_and_the_other_runs_are_kept(store, made_up):
    variant = made_up.variant("fuzzy", seeds=2)
    clashing = made_up.outcome(variant, 0, 8)
    clashing.files["rules.json/inside a file"] = b""

    def write():
        with store.writing(made_up.plan(variant)) as writer:
            writer.finish(variant, made_up.outcome(variant, 1, 8))
            writer.finish(variant, clashing)

    with pytest.raises(FileExistsError):
        write()
    assert [run.status for run in store.read("demo").runs()] == ["interrupted", "finished"]


def test_a_moved_store_uses_its_own_files(store, made_up, tmp_path):
    made_up.sweep(store, {"fuzzy": [8]})
    moved = Store(shutil.move(store.folder, tmp_path / "naïve 100%25 #1?"))
    sweep = moved.read("demo")
    assert sweep.checkpoint(sweep.run("fuzzy", 0)) == b"fuzzy 0"

    sweep = made_up.sweep(moved, {"fuzzy": [8], "more": [3]})
    for run in sweep.runs():
        stock = moved.client.download_artifacts(run.run_id, layout.CHECKPOINT, str(tmp_path))
        assert Path(stock).read_bytes() == f"{run.variant} 0".encode()
    assert not store.folder.exists()


def test_a_copy_of_a_running_store_is_its_own_and_lists_its_sweeps(store, made_up, command, tmp_path):
    made_up.sweep(store, {"fuzzy": [8, {"score": 1, "status": "diverged"}]}, name="done")
    made_up.sweep(store, {"fuzzy": [8, None]}, name="broken")
    variant = made_up.variant("fuzzy", seeds=3)
    with store.writing(made_up.plan(variant, name="under way")) as writer:
        made_up.train(writer, variant, [8])
        writer.start(variant, [1])
        writer.catch_up()
        copy = Store(shutil.copytree(store.folder, tmp_path / "copy"))
        rows = json.loads(command("list", "--json", *store.flags)[1])
        assert [(row["name"], row["state"], row["runs"]) for row in rows] == [
            ("broken", "failed", 2),
            ("done", "finished", 2),
            ("under way", "running", 3),
        ]
        assert rows[2]["writer"].startswith(f"process {os.getpid()} on ")
        line = command("list", *copy.flags)[1].splitlines()[-1]
        assert re.match("under way +interrupted +1 pending, 1 interrupted, 1 finished", line)
        made_up.sweep(copy, {"fuzzy": [1, 2, 3]}, name="under way")
    assert fuzzy_rllib.list_sweeps(store=copy.folder)[2]["state"] == "finished"
    assert fuzzy_rllib.list_sweeps(store=store.folder)[2]["statuses"]["finished"] == 1


def test_a_stock_server_that_proxies_its_artifacts(team, made_up, name, monkeypatch):
    monkeypatch.setattr(layout, "TEAM_HEADER", "Not-Sent")
    sweep = made_up.sweep(team.store, {"fuzzy": [8, None]}, name=name)
    assert (sweep.runs()[0].score("default", "return"), sweep.checkpoint(sweep.runs()[0])) == (8, b"fuzzy 0")
    sweep = made_up.sweep(team.store, {"fuzzy": [8, 4]}, name=name)
    with pytest.raises(InputError, match=r"traceback\.txt .* is missing"):
        sweep.file(sweep.runs()[1], layout.TRACEBACK)


def test_of_two_runs_with_one_identity_the_written_one_stays(store, made_up):
    first = made_up.sweep(store, {"fuzzy": [8]})
    tags = {"kind": "run", "status": "running", layout.IDENTITY: first.runs()[0].identity}
    store.client.create_run(first.experiment_id, tags=tags)
    assert store.read("demo").runs() == first.runs()
    with store.writing(first.plan):
        (stock,) = store.client.search_runs([first.experiment_id], "tags.kind = 'run'")
    assert stock.info.run_id == first.runs()[0].run_id


def test_a_damaged_checkpoint_is_never_trusted(store, made_up):
    sweep = made_up.sweep(store, {"fuzzy": [8]})
    next(store.folder.rglob(layout.CHECKPOINT)).write_bytes(b"fuzzy 1")
    with pytest.raises(InputError, match=r"of 'seed 0 of fuzzy' .* is damaged"):
        sweep.checkpoint(sweep.run("fuzzy", 0))


def test_every_page_of_runs_is_read_and_any_number_of_points_is_sent(team, made_up, name, monkeypatch):
    monkeypatch.setattr(remote, "PAGE_SIZE", 2)
    long_curve = [CurvePoint(0, step, step, {"train/loss": step}) for step in range(501)]
    monkeypatch.setattr(made_up, "curve", lambda seed, _: [] if seed else long_curve)
    sweep = made_up.sweep(team.store, {"fuzzy": [1, 2, 3]}, name=name)
    assert [run.score("default", "return") for run in sweep.runs()] == [1, 2, 3]
    assert history(sweep, sweep.runs()[0], "vs_updates/train/loss") == [(step, step) for step in range(501)]


def test_a_name_longer_than_postgresql_takes_is_cut_only_in_mlflows_pages(team, made_up, name):
    variant = "fuzzy/" + "setting=1," * 30
    (run,) = made_up.sweep(team.store, {variant: [8]}, name=name).runs()
    assert (run.variant, run.score("default", "return")) == (variant, 8)


def test_any_name_can_be_stored(store, made_up):
    conditions = ["wind=3 [m/s]", "wind=3 (m/s)", "..", "é" * 300]
    variant = made_up.variant('it\'s "=1" OR %', seeds=1, conditions=conditions)
    with store.writing(made_up.plan(variant, name="a' OR 'b/../é")) as writer:
        made_up.train(writer, variant, [8])
    sweep = store.read("a' OR 'b/../é")
    assert list(sweep.runs()[0].test) == conditions
    assert sum(key.startswith("test/") for key in mlflow_runs(sweep)[0].data.metrics) == 8


def test_search_trials_come_back_as_they_were_stored(store, made_up):
    search = Search.model_construct(identity="abc", trials=2, metric="return")
    variant = made_up.variant("fuzzy").model_copy(update={"search": search})
    trials = [
        SearchTrial(
            number=0, values={"policy.hidden": [4]}, status="finished", score=2, seed_scores={100: 2}
        ),
        SearchTrial(number=1, values={"algorithm.lr": 0.1}, status="failed", reason="diverged"),
        SearchTrial(number=2, values={}, status="stopped", rung_scores=[1.5]),
    ]
    with store.writing(made_up.plan(made_up.variant("fuzzy"))) as writer:
        for trial in (*reversed(trials), trials[0]):
            writer.log_trial(variant, trial)
        assert writer.search_trials(search) == trials[:2]
    sweep = store.read("demo")
    assert sweep.search_trials(search.model_copy(update={"trials": 9})) == trials
    assert len(store.client.search_runs([sweep.experiment_id], "tags.kind = 'proposal'")) == 3


def test_a_sweep_deleted_in_mlflow_starts_afresh(any_store, made_up, name):
    any_store.client.delete_experiment(made_up.sweep(any_store, {"fuzzy": [8]}, name=name).experiment_id)
    assert any_store.find(name) is None
    assert made_up.sweep(any_store, {"fuzzy": [3]}, name=name).runs()[0].score("default", "return") == 3


def test_another_tools_experiment_and_a_later_format_are_left_alone(store, made_up):
    store.client.create_experiment("theirs")
    with pytest.raises(InputError, match="that is no sweep"):
        made_up.sweep(store, {"fuzzy": [8]}, name="theirs")
    store.client.set_experiment_tag(made_up.sweep(store, {"fuzzy": [8]}).experiment_id, layout.FORMAT, "2")
    with pytest.raises(InputError, match="stored in format 2"):
        store.read("demo")


def test_readers_create_nothing_and_name_what_exists(store, made_up, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    for words in (
        ["results", "demo"],
        ["compare", "demo"],
        ["report", "demo"],
        ["list"],
        ["ui", "--port", "0"],
    ):
        status, _, error = command(*words)
        assert (status, "There is no store at" in error) == (2, True)
    assert (Store().find("demo"), Store().sweep_names(), list(tmp_path.iterdir())) == (None, [], [])

    made_up.sweep(store, {"fuzzy": [8]})
    status, _, error = command("results", "dmeo", *store.flags)
    assert (status, error.endswith("Did you mean 'demo'? Its sweeps are: demo.\n")) == (2, True)


def test_where_the_store_is(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/team.db")
    assert Store().database == tmp_path / "team.db"
    assert Store(tmp_path / "mine").database == tmp_path / "mine" / "mlflow.db"
    assert Store(tracking_uri="https://localhost:5000/#/experiments/1").uri == "https://localhost:5000"
    with pytest.raises(InputError, match="not both"):
        Store("mine", "http://localhost:5000")
    with pytest.raises(InputError, match="should start with http"):
        Store(tracking_uri="localhost:5000")


def test_a_store_that_cannot_be_used_is_a_plain_error(tmp_path, made_up, closed_port):
    (tmp_path / "mlflow.db").write_text("not a database, but long enough to be taken for one" * 10)
    with pytest.raises(InputError, match="file is not a database"):
        Store(tmp_path).read("demo")
    with closing(sqlite3.connect(tmp_path / "theirs.db")) as theirs:
        theirs.execute("CREATE TABLE recipes (name)")
        with pytest.raises(InputError, match="as an MLflow database"):
            Store(tracking_uri=f"sqlite:///{tmp_path}/theirs.db").read("demo")
        assert theirs.execute("SELECT name FROM sqlite_master").fetchall() == [("recipes",)]
    with pytest.raises(InputError, match="Cannot keep a store at"):
        made_up.sweep(Store(tmp_path / "mlflow.db"), {"fuzzy": [8]})
    with pytest.raises(InputError, match=rf"at http://127.0.0.1:{closed_port} does not answer"):
        Store(tracking_uri=f"http://ada:secret@127.0.0.1:{closed_port}").read("demo")
