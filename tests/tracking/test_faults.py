"""Outages, lost answers, kills, races and full disks. Each must end in an undisturbed sweep's record."""

import itertools
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from mlflow.entities import ViewType

from fuzzy_rllib.answers.winner import pick_winner
from fuzzy_rllib.cli.sweep_views import print_ending
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import Snapshot
from fuzzy_rllib.report import publishing
from fuzzy_rllib.tracking import backend, backlog, experiment, layout, lease, registry, writing
from fuzzy_rllib.tracking.store import Store


@pytest.fixture(autouse=True)
def quick_clocks(monkeypatch):
    monkeypatch.setattr(backend.Backend, "patience", 0.05)
    monkeypatch.setattr(publishing, "_draw", lambda overview: {"report.html": b"<p>"})


@pytest.fixture
def two_machines(monkeypatch):
    """No writer can see another's process, and leases run out quickly."""
    monkeypatch.setattr(lease.Holder, "is_alive", lambda *_: None)
    for constant, seconds in {"RENEW_SECONDS": 0.1, "TRUST_SECONDS": 0.3}.items():
        monkeypatch.setattr(lease, constant, seconds)


def run(store, made_up, name, seeds=1):
    """What `run` does to the record: it trains what is missing, and publishes."""
    variant = made_up.variant("fuzzy", seeds)
    with store.writing(made_up.plan(variant, name=name)) as writer:
        for planned in filter(writer.need, variant.runs):
            writer.start(variant, [planned.seed])
            writer.log_points(variant, made_up.curve(planned.seed, 8))
            writer.finish(variant, made_up.outcome(variant, planned.seed, 8))
        publishing.publish(writer.conclude())


def assert_undisturbed(store, name, seeds=1):
    client, sweep = store.client, store.read(name)
    runs = client.search_runs([sweep.experiment_id], run_view_type=ViewType.ALL)
    assert sorted((run.data.tags["kind"], run.info.status, len(run.data.params)) for run in runs) == [
        *[("run", "FINISHED", 6)] * seeds,
        ("summary", "FINISHED", len(client.get_run(sweep.summary_run_id).data.params)),
        ("variant", "FINISHED", 5),
    ]
    for run in runs:
        if run.data.tags["kind"] != "summary":
            points = client.get_metric_history(run.info.run_id, "validation/return")
            assert sorted(point.value for point in points) == [2, 4, 6, 8]
            assert run.data.metrics["test/default/return"] == 8
    assert [sweep.checkpoint(run) for run in sweep.runs()] == [b"fuzzy %d" % seed for seed in range(seeds)]
    assert sweep.experiment.artifacts(sweep.experiment.summary).read("report.html") == b"<p>"


def is_write(method, path):
    return method != "GET" and "search" not in path and "read-files" not in path


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_first_answer_to_every_write_is_lost(team, network, made_up, name, monkeypatch):
    seen = set()

    def lose_first_answers(method, path, body):
        is_first = (path, body) not in seen
        seen.add((path, body))
        is_renewal = b"renewed" in body and "batch" in path  # never the same twice
        return "unanswered" if is_write(method, path) and is_first and not is_renewal else None

    monkeypatch.setattr(experiment, "FOUNDER_SECONDS", 0)
    monkeypatch.setattr(registry, "_store_model", lambda sweep, winner, path: artifact_uri + "/" + path)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    network.fate = lose_first_answers
    run(network.store, made_up, name)
    with network.store.writing(team.store.read(name).plan) as writer:
        sweep = writer.conclude()
        artifact_uri = team.store.client.get_run(sweep.runs()[0].run_id).info.artifact_uri
        registry.register(sweep, pick_winner(sweep))
    assert_undisturbed(team.store, name)
    assert len(team.store.client.search_model_versions(f"name = '{layout.safe_name(name)}'")) == 1


def test_an_attempt_that_ends_after_any_of_its_writes_is_completed_by_the_next(
    team, network, made_up, monkeypatch
):
    monkeypatch.setattr(writing, "OUTAGE_SECONDS", 0)
    monkeypatch.setattr(experiment, "FOUNDER_SECONDS", 0)
    monkeypatch.setattr(backend.Backend, "patience", 0)
    for allowed in itertools.count(1):
        writes = []

        def die(method, path, _, writes=writes, allowed=allowed):
            writes += [path] * is_write(method, path)
            return "lost" if len(writes) > allowed else None

        network.fate = die
        with suppress(InputError):
            run(network.store, made_up, f"cut after {allowed}")
        run(team.store, made_up, f"cut after {allowed}")
        assert_undisturbed(team.store, f"cut after {allowed}")
        if len(writes) <= allowed:
            break
    assert allowed > 15


def test_scheduling_goes_on_in_an_outage_and_the_record_catches_up(team, network, made_up, name, caplog):
    teacher, student = made_up.variant("teacher", 1), made_up.variant("student", 1, teacher="teacher")
    with network.store.writing(made_up.plan(student, teacher, name=name)) as writer:
        network.fate = lambda *_: "lost"
        made_up.train(writer, teacher, [8])
        assert (writer.need(teacher.runs[0]), writer.checkpoint(teacher.runs[0])) == (None, b"teacher 0")
        writer.start(student, [0])
        for steps in (10, 20):
            writer.save_snapshot(student, Snapshot(0, steps, b"after %d" % steps))
        assert writer.snapshot(student, student.runs[0]) == b"after 20"
        wait_until(lambda: "Results wait for it" in caplog.text)
        assert [run.status for run in team.store.read(name).runs()] == ["pending", "pending"]
        network.fate = lambda *_: None
    assert [run.status for run in team.store.read(name).runs()] == ["interrupted", "finished"]
    with team.store.writing(made_up.plan(student, teacher, name=name)) as writer:
        assert writer.snapshot(student, student.runs[0]) == b"after 20"
    assert [message[:27] for message in caplog.messages] == [
        "The tracking server at http",
        "The tracking server is back",
    ]
    assert team.password not in caplog.text


def test_a_full_backlog_makes_its_producer_wait(monkeypatch):
    monkeypatch.setattr(backlog, "MOST_BYTES", 25_000)
    waiting, back, done, accepted = backlog.Backlog(chore=lambda: None), threading.Event(), [], []

    def produce():
        for number in range(10):
            waiting.put(lambda number=number: back.wait() and done.append(number), size=10_000)
            accepted.append(number)

    producer = threading.Thread(target=produce)
    producer.start()
    wait_until(lambda: len(accepted) >= 3)
    producer.join(0.1)
    assert accepted == [0, 1, 2]
    back.set()
    producer.join()
    waiting.close(lambda: None)
    assert (waiting.catch_up(), done) == (True, list(range(10)))


def test_ctrl_c_does_not_wait_for_a_server_that_is_away(team, network, made_up, name):
    variant = made_up.variant("fuzzy", 1)

    def interrupted():
        with network.store.writing(made_up.plan(variant, name=name)) as writer:
            network.fate = lambda *_: "lost"
            made_up.train(writer, variant, [8])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    run(team.store, made_up, name)
    assert_undisturbed(team.store, name)


def test_an_outage_after_all_is_stored_costs_only_the_printed_comparison(closed_port, capsys):
    summary = {"name": "demo", "runs": 1, "problems": [], "model": "models:/demo@champion"}
    print_ending(summary, "demo.yaml", [], Store(tracking_uri=f"http://127.0.0.1:{closed_port}"))
    output, errors = capsys.readouterr()
    assert errors.startswith("The sweep is stored, but its comparison cannot be shown now.")
    assert "fuzzy-rllib pull demo" in output


def test_a_second_machine_is_refused_and_names_the_first(team, made_up, name, two_machines):
    with (
        team.store.writing(made_up.plan(made_up.variant("fuzzy", 1), name=name)),
        pytest.raises(InputError, match=rf"already being run, by process {os.getpid()} on \S+ \(admin\)"),
    ):
        run(team.store, made_up, name)
    run(team.store, made_up, name)


def test_a_holder_that_was_replaced_in_an_outage_writes_no_more(
    team, network, made_up, name, two_machines, monkeypatch
):
    monkeypatch.setattr(lease, "SILENCE_SECONDS", 0.3)
    variant, late_writes = made_up.variant("fuzzy", 1), []

    def cut_off():
        with network.store.writing(made_up.plan(variant, name=name)) as writer:
            network.fate = lambda *_: "lost"
            made_up.train(writer, variant, [3])
            run(team.store, made_up, name)
            network.fate = lambda method, path, _: (
                late_writes.append(path) if is_write(method, path) else None
            )

    with pytest.raises(InputError, match="was taken over"):
        cut_off()
    assert late_writes == []
    assert_undisturbed(team.store, name)


@pytest.mark.parametrize("place", ["empty folder", "server"])
def test_sweeps_that_start_together(request, place, made_up, name, tmp_path):
    store = request.getfixturevalue("team").store if place == "server" else Store(tmp_path / "new")
    together = threading.Barrier(4)

    def attempt(sweep):
        together.wait()
        try:
            with store.writing(made_up.plan(made_up.variant("fuzzy", 1), name=sweep)):
                together.wait()
        except InputError as error:
            together.wait()
            return "already being run" in str(error) and "refused"
        return sweep

    with ThreadPoolExecutor(4) as threads:
        outcomes = sorted(threads.map(attempt, ["other", name, name, name]))
    assert outcomes == ["other", "refused", "refused", name]
    run(store, made_up, name)
    assert_undisturbed(store, name)


def fill_disk_and_run(made_up, empty_store, disk):
    """Runs in a process that has `disk` to itself: at each level of free space, twice."""
    publishing._draw = lambda overview: {"report.html": b"<p>"}
    experiment.FOUNDER_SECONDS = 0
    for kilobytes in (0, 24, 48, 72, 96, 128, 160):
        store, ballast = Store(shutil.copytree(empty_store, disk / f"store{kilobytes}")), disk / "ballast"
        ballast.write_bytes(bytes(shutil.disk_usage(disk).free - 1024 * kilobytes))
        with pytest.raises(InputError, match=r"The disk is full: cannot write .*store"):
            run(store, made_up, "demo", seeds=8)
        ballast.unlink()
        run(store, made_up, "demo", seeds=8)
        assert_undisturbed(store, "demo", seeds=8)
        assert not list(disk.rglob("*.new"))
        shutil.rmtree(store.folder)


def test_a_full_disk_is_a_plain_error_and_running_again_completes(store, tmp_path):
    in_private = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=32m none "$0" && "$@"',
    ]
    if not shutil.which("unshare") or subprocess.run([*in_private, tmp_path, "true"]).returncode:
        pytest.skip("cannot mount a small disk")
    script = """if True:
        import pathlib, sys, conftest, test_faults
        test_faults.fill_disk_and_run(conftest.MadeUp, sys.argv[1], pathlib.Path(sys.argv[2]))
    """
    words = [*in_private, tmp_path, sys.executable, "-Bc", script, store.folder, tmp_path]
    done = subprocess.run(words, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
