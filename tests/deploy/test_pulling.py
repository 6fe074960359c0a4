import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import requests
import torch

from fuzzy_rllib.answers.results import results
from fuzzy_rllib.deploy import pulling
from fuzzy_rllib.deploy.evaluating import evaluate
from fuzzy_rllib.deploy.loading import load_policy
from fuzzy_rllib.deploy.manifest import read_manifest, read_recording
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.policies.controller import Controller

REPLAY = """
import json, os, statistics, sys

def check(event, arguments):  # before the import, which would otherwise start its telemetry
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.addaudithook(check)

import fuzzy_rllib, gymnasium
policy = fuzzy_rllib.load_policy(sys.argv[1])
bundle = json.load(open(sys.argv[1] + "/policy.json"))
scores = {}
for name, condition in bundle["conditions"].items():
    plant = bundle["environment"]
    env = gymnasium.make(plant["id"], **plant["kwargs"] | condition["keywords"])
    returns = []
    for seed in condition["test"]["reset_seeds"]:
        (obs, _), total, done = env.reset(seed=seed), 0.0, False
        while not done:
            obs, reward, terminated, truncated, _ = env.step(policy.act(obs))
            total, done = total + reward, terminated or truncated
        returns.append(total)
    scores[name] = statistics.fmean(returns)
print(json.dumps([scores, sorted({"torch", "ray", "mlflow"} & set(sys.modules))]))
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def trained_actions(trained, pulled, states):
    sweep = trained.store.read(trained.name)
    checkpoint = Checkpoint.from_bytes(sweep.checkpoint(sweep.run(pulled["variant"], pulled["seed"])))
    return Controller(checkpoint.policy, checkpoint.task)(torch.from_numpy(states)).numpy()


@pytest.mark.parametrize("variant", ["learned", "own"])
def test_a_new_process_reproduces_the_test_score_quietly_and_without_torch(trained, tmp_path, variant):
    pulled = trained.pull(tmp_path / "bundle", variant=variant)
    assert "own_policy" not in sys.modules
    home = tmp_path / "home"
    home.mkdir()
    command = [sys.executable, "-c", REPLAY, tmp_path / "bundle"]
    scores, heavy = json.loads(subprocess.check_output(command, env={"HOME": str(home)}, cwd=home))
    rows = [
        row for row in results(trained.name, store=trained.store.folder) if row["run_id"] == pulled["run_id"]
    ]
    assert scores == {row["condition"]: row["metrics"]["return"] for row in rows}
    assert scores == {name: test["return"] for name, test in pulled["test"].items()}
    assert heavy == []
    assert list(home.iterdir()) == []  # onnxruntime's telemetry keeps a device id there


def test_the_winner_comes_with_its_reason_and_every_file(trained, tmp_path, command):
    status, out, _ = command("pull", trained.name, "--out", tmp_path, "--json", *trained.store.flags)
    pulled = json.loads(out)
    assert (status, pulled["variant"], pulled["seed"], pulled["rules"]) == (0, "table", 0, 25)
    assert "best mean validation mae under nominal" in pulled["chosen_because"]
    expected = {"policy.onnx", "policy.json", "policy.c", "policy.h", "policy.fll", "rules.md", "states.json"}
    assert set(contents(tmp_path)) == expected
    assert not any(str(trained.store.folder).encode() in content for content in contents(tmp_path).values())
    _, out, _ = command("pull", trained.name, "--out", tmp_path, "--overwrite", *trained.store.flags)
    assert "policy.onnx" in out
    assert "best mean validation" in out


def test_a_bundle_states_what_training_covered(trained, tmp_path, table):
    trained.pull(tmp_path, variant="learned")
    covered = read_manifest(tmp_path).covered
    assert (np.array([-4, -10, -5]) <= covered.low).all()
    assert (np.array(covered.low) < covered.high).all()
    assert read_manifest(table).covered is None


def test_a_run_id_and_every_model_address_give_that_checkpoint(trained, tmp_path, table):
    pulled = trained.pull(tmp_path / "by name", variant="learned", seed=1)
    trained.pull(tmp_path / "by id", name=pulled["run_id"])
    assert contents(tmp_path / "by id")["policy.onnx"] == contents(tmp_path / "by name")["policy.onnx"]

    model = trained.registration.address.removesuffix("@champion")
    for address in (f"{model}@champion", f"{model}/1", f"{model}/latest"):
        assert (
            "is version 1" in trained.pull(tmp_path / "model", name=address, overwrite=True)["chosen_because"]
        )
        assert contents(tmp_path / "model") | {"policy.json": b""} == contents(table) | {"policy.json": b""}


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("nothing", {}, "no sweep named 'nothing'"),
        ("it's a/b", {"variant": "tabel"}, "no variant 'tabel'"),
        ("it's a/b", {"seed": 9}, "no seed 9"),
        ("0" * 32, {}, "no run or sweep"),
        ("0" * 32, {"seed": 0}, "nothing to choose"),
        ("models:/other@champion", {}, "Cannot find models:/other@champion .* Its models: it_s"),
        ("models:/a/b/c", {}, "should read"),
    ],
)
def test_a_wrong_source_is_named_and_nothing_is_written(trained, tmp_path, name, keywords, message):
    with pytest.raises(InputError, match=message):
        trained.pull(tmp_path / "new" / "bundle", name=name, **keywords)
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_overwritten_unasked_and_other_files_never(trained, tmp_path, table):
    out = shutil.copytree(table, tmp_path / "bundle")
    with pytest.raises(InputError, match="--overwrite"):
        trained.pull(out, variant="own")
    (out / "main.c").write_text("mine")
    with pytest.raises(InputError, match=r"main\.c"):
        trained.pull(out, variant="own", overwrite=True)
    with pytest.raises(InputError, match="is a file"):
        trained.pull(out / "main.c", overwrite=True)
    assert contents(out) == contents(table) | {"main.c": b"mine"}
    (out / "main.c").unlink()
    trained.pull(out, variant="own", overwrite=True)
    assert set(contents(out)) == {"policy.onnx", "policy.json", "states.json"}  # no stale C


@pytest.mark.parametrize("moment", ["writing", "renaming"])
def test_an_interrupted_pull_leaves_the_old_bundle(trained, tmp_path, table, monkeypatch, moment):
    out, rename = shutil.copytree(table, tmp_path / "bundle"), Path.rename

    def half_written(folder, files):
        (folder / "policy.json").write_text("{")
        raise KeyboardInterrupt

    def half_renamed(path, target):
        if path.name == "new":
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(
        *((pulling, "write_files", half_written) if moment == "writing" else (Path, "rename", half_renamed))
    )
    with pytest.raises(KeyboardInterrupt):
        trained.pull(out, variant="learned", overwrite=True)
    assert list(tmp_path.iterdir()) == [out]
    assert contents(out) == contents(table)


def test_an_export_that_disagrees_exits_1(moved, tmp_path, command):
    for path in moved.store.folder.glob("artifacts/*/*/artifacts/states.json"):
        recording = json.loads(path.read_text())
        path.write_text(json.dumps(recording | {"actions": recording["actions"][::-1]}))
    status, _, errors = command("pull", moved.name, "--out", tmp_path / "bundle", *moved.store.flags)
    assert (status, "disagrees" in errors, (tmp_path / "bundle").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("policy.onnx", lambda old: old[:-9], "damaged, or belongs to another"),
        ("policy.json", lambda old: old[:99], "damaged"),
        (
            "policy.json",
            lambda old: old.replace(b'"format_version": 1', b'"format_version": 2', 1),
            "Upgrade",
        ),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused(table, tmp_path, name, change, message):
    path = shutil.copytree(table, tmp_path / "bundle") / name
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load_policy(path.parent)


def test_stock_rllib_loads_the_module_and_drives_the_plant_with_it(trained, tmp_path):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.core.rl_module import RLModule, RLModuleSpec
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    pulled = trained.pull(tmp_path / "bundle", variant="learned", rl_module=tmp_path / "module")
    module, states = (
        RLModule.from_checkpoint(str(tmp_path / "module")),
        read_recording(tmp_path / "bundle").visited(),
    )
    actions = module.forward_inference({"obs": torch.from_numpy(states)})["actions"]
    np.testing.assert_array_equal(actions, trained_actions(trained, pulled, states))

    plant = "fuzzy_rllib/MassSpringDamper-v0"
    config = PPOConfig().environment(plant).rl_module(rl_module_spec=RLModuleSpec.from_module(module))
    runner = SingleAgentEnvRunner(config=config)
    runner.module.set_state(module.get_state())
    (episode,) = runner.sample(num_episodes=1, explore=False)
    met = np.array(episode.get_observations()[:-1])
    np.testing.assert_array_equal(episode.get_actions(), trained_actions(trained, pulled, met))


def test_a_users_class_is_imported_only_if_the_user_names_it(trained, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(trained.file.parent)
    keywords = {"variant": "own", "rl_module": tmp_path / "module"}
    with pytest.raises(InputError, match="--policy-class own_policy:Net"):
        trained.pull(tmp_path / "bundle", **keywords)
    assert "own_policy" not in sys.modules
    assert list(tmp_path.iterdir()) == []
    trained.pull(tmp_path / "bundle", policy_class="own_policy:Net", **keywords)
    del sys.modules["own_policy"]
    assert (tmp_path / "module" / "module_state.pkl").exists()


def test_each_winner_is_registered_once_and_the_alias_follows(moved, tmp_path):
    def versions():
        (model,) = moved.store.client.search_registered_models()
        return len(moved.store.client.search_model_versions()), int(model.aliases["champion"])

    address = moved.run().address
    assert versions() == (1, 1)
    moved.run("select.variants=[learned]")
    assert versions() == (2, 2)
    assert moved.pull(tmp_path / "second", name=address)["variant"] == "learned"
    moved.run()
    assert versions() == (2, 1)

    superseded = moved.pull(tmp_path / "first")["run_id"]
    moved.run("variants.table.policy.scales=[1, 4]")
    with pytest.raises(InputError, match="superseded"):
        moved.pull(tmp_path / "old", name=superseded)
    assert moved.pull(tmp_path / "old", name=address.replace("@champion", "/1"))["run_id"] == superseded
    assert all(row["reproduced"] for row in evaluate(tmp_path / "old"))


def test_someone_elses_model_of_that_name_is_left_alone(moved):
    client = moved.store.client
    (model,) = client.search_registered_models()
    client.delete_registered_model(model.name)
    client.create_registered_model(model.name)
    assert "left alone" in moved.run().warning
    assert client.search_model_versions() == []


def test_mlflow_loads_and_serves_the_champion(trained, table, monkeypatch):
    import mlflow

    states, address = read_recording(table).visited(), trained.registration.address
    expected = trained_actions(trained, {"variant": "table", "seed": 0}, states)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", trained.store.uri)
    monkeypatch.setattr(sys, "path", [*sys.path])
    model = mlflow.pyfunc.load_model(address)
    np.testing.assert_array_equal(model.predict(states), expected, strict=True)
    assert model.metadata.signature.inputs.inputs[0].shape == (-1, 3)
    assert not list(trained.store.folder.rglob("*.pkl"))

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = ["-m", "mlflow", "models", "serve", "-m", address, "--env-manager", "local", "--port", str(port)]
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen(
        [sys.executable, *words], env=os.environ | path, stderr=subprocess.PIPE, start_new_session=True
    ) as server:
        try:
            answer = _post_when_up(server, port, {"inputs": states.tolist()})
            refusal = _post_when_up(server, port, {"inputs": [[0, 0]]})
        finally:
            os.killpg(server.pid, signal.SIGTERM)
            server.communicate()  # until its child has gone too
    assert answer.json()["predictions"] == expected.tolist()
    assert refusal.status_code == 400


def _post_when_up(server, port, payload):
    for _ in range(600):
        try:
            return requests.post(f"http://127.0.0.1:{port}/invocations", json=payload, timeout=30)
        except requests.ConnectionError:
            assert server.poll() is None
            time.sleep(0.3)
    pytest.fail("the model server did not start")
