"""The installed command, on real Ray, in processes of its own."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

DQN = {"name": "dqn", "env_steps": 32, "learning_starts": 8, "batch_size": 4}


def outlived(processes):
    """Those that still run after a generous while."""
    deadline = time.monotonic() + 30
    while (alive := list(filter(_runs, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    return alive


def _runs(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def loaded_by(*words):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import fuzzy_rllib.__main__"
    ended = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, check=True)
    return set(ended.stdout.splitlines()[-1].split())


def test_help_loads_nothing_heavy():
    assert not loaded_by("--help") & {"torch", "ray", "mlflow", "scipy", "matplotlib"}


def test_plan_loads_no_ray_and_without_a_store_no_mlflow(new_study):
    study = new_study(with_store=False)
    assert not loaded_by("plan", study.sweep, "--store", study.store) & {"ray", "mlflow"}


def test_plan_prints_only_json_though_the_plant_prints(study, command):
    status, out, _ = command("plan", study.sweep, "--json", "--store", study.store)
    plan = strict(out)
    assert (status, plan["name"], plan["runs"], plan["variants"][0]["seeds"]) == (0, "line", 2, [0, 1])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--set", "algorithm.lrr=1"], "lrr"),
        (["--cpus", "0"], "--cpus"),
        (["--seed", "1"], "--debug"),
        (["--debug", "--variant", "defualt"], "Did you mean `default`"),
        (["--debug", "--seed", "9"], "no seed 9"),
    ],
)
def test_bad_input_exits_2_with_nothing_written(new_study, command, words, cause):
    study = new_study(with_store=False)
    status, out, err = command("run", study.sweep, "--store", study.store, *words)
    message = err.replace("the plant says hello\n", "")
    assert (status, out.replace("the plant says hello\n", "")) == (2, "")
    assert message.startswith("Error: ")
    assert cause in message
    assert len(message.splitlines()) <= 2
    assert not study.store.exists()


def test_faults_cores_and_ctrl_c_leave_the_weights_of_an_undisturbed_sweep(new_study, start):
    variants = {
        "fine": {"algorithm": DQN, "evaluation.episodes": 3},
        "crashes": {"env.kwargs": {"trouble": "crash once"}},
        "hangs": {"env.kwargs": {"trouble": "hang", "patience": 8}},  # after the first validation
        "[bold]raises": {"env.kwargs": {"trouble": "raise"}},
    }
    reference, study = new_study(), new_study()
    for each in (reference, study):
        each.write(variants=variants)
    (reference.folder / "crashed").touch()
    reference.run()

    (study.folder / "hang").touch()
    first = start(study, "run", "sweep.yaml", "--cpus", "2")
    expected = {"fine": "finished", "crashes": "finished", "hangs": "running", "[bold]raises": "failed"}

    def statuses():
        return {variant: run.status for (variant, seed), run in study.runs().items() if seed == 1}

    first.wait_for(lambda: (study.folder / "hanging").exists() and statuses() == expected)
    client, run_id = study.stored().store.client, study.runs()["hangs", 1].run_id
    first.wait_for(lambda: any("validation" in key for key in client.get_run(run_id).data.metrics))
    second = start(study, "run", "sweep.yaml")
    assert second.finish() == 2
    assert f"process {first.process.pid}" in second.err

    processes = first.descendants()
    os.killpg(first.process.pid, signal.SIGINT)
    assert first.finish() == 130
    assert not list(filter(_runs, processes))
    assert statuses() == expected | {"hangs": "interrupted"}
    assert "RUNNING" not in study.mlflow_states()
    assert "crashes: a worker died; starting seeds 0 1 again" in first.err
    assert "[bold]raises, seeds 0 1, failed: RuntimeError: the [red]valve[/red] is stuck" in first.err
    assert "Traceback" not in first.err
    assert "ray" not in first.err.lower()
    assert first.litter() == []

    (study.folder / "hang").unlink()
    resumed = start(study, "run", "sweep.yaml", "--cpus", "1", "--json")
    assert resumed.finish() == 1
    summary = strict(resumed.out)
    assert (summary["trained"], {each["variant"] for each in summary["problems"]}) == (2, {"[bold]raises"})
    assert summary["model"] == "models:/line@champion"
    assert resumed.litter() == []
    assert study.weights() == reference.weights()
    curves = [each.stored().curve(each.runs()["crashes", 0]) for each in (study, reference)]
    assert curves[0] == curves[1]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -signal.SIGKILL)])
def test_nothing_outlives_a_killed_command(study, start, number, status):
    study.write(env={"id": "plant:Line-v0", "kwargs": {"trouble": "hang"}}, algorithm={"name": "none"})
    (study.folder / "hang").touch()
    killed = start(study, "run", "sweep.yaml", "--cpus", "1")
    killed.wait_for(
        lambda: (study.folder / "hanging").exists() and study.runs()["default", 1].status == "running"
    )
    processes = killed.descendants()
    assert "raylet" in {process.name() for process in processes}
    killed.process.send_signal(number)
    assert killed.finish() == status
    assert outlived(processes) == []
    assert killed.litter() == []
    assert {run.status for run in study.runs().values()} == {"interrupted"}


def test_debug_stops_at_a_breakpoint_and_records_nothing(new_study, start):
    study = new_study(with_store=False)
    study.write(variants={"first": {}, "paused": {"env.kwargs": {"trouble": "breakpoint"}}})
    debugged = start(study, "run", "sweep.yaml", "--debug", "--variant", "paused", "--seed", "1")
    assert debugged.finish(typed="p self.push * 1000\n" + "continue\n" * 100) == 0
    assert "(Pdb) 200.0" in debugged.out
    assert "paused, seed 1, finished" in debugged.out
    assert "WARNING" not in debugged.err
    assert not study.store.exists()
    assert debugged.litter() == []
