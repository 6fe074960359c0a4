"""A store and a bundle that release 0.1.0 wrote. Every later release opens them whole: never remake them."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import fuzzy_rllib
from fuzzy_rllib.execution.pool import Pool
from fuzzy_rllib.tracking.store import Store

FIRST_SEEDS = {  # variant: the start of the weights' digest, steps, rules, the test MAE under `stress`
    "fuzzy": ("3893b656", 512, 2, 1.0422155310952805),
    "teacher": ("659eee2d", 200, None, 1.958975661338168),
    "student": ("ff80f6f3", 296, 8, 1.7711106167142843),
    "online": ("0e1c4818", 500, 8, 0.8954463864058694),
    "pid": ("fcc82630", 0, None, 0.7151243425268333),
    "tuned": ("d1d777ca", 512, 2, 1.0361699652959284),
}
WINNER = "74ae6f549c024366bf7fd370196a6acf"
STATES, ACTIONS = [[0.5, 0, 0], [-1, 2, 0.3], [0.1, -3, 1]], [8, 5, 2]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / "format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_results_and_comparisons(released):
    rows = fuzzy_rllib.results("first", store=released / "fuzzy-store")
    assert [row["status"] for row in rows] == ["finished"] * 24
    first_seeds = {
        row["variant"]: (row["weights_sha256"][:8], row["env_steps"], row["rules"], row["metrics"]["mae"])
        for row in rows
        if (row["seed"], row["condition"]) == (0, "stress")
    }
    assert first_seeds == FIRST_SEEDS
    first, *others = fuzzy_rllib.compare("first", store=released / "fuzzy-store")
    assert (first["variant"], first["p"], first["p_holm"], len(others)) == ("fuzzy", 0.5, 1, 9)
    assert [first["difference"], first["ci_low"]] == pytest.approx([0.5032051751889454, -1.5741305842965763])


def test_the_report(released, tmp_path):
    page = fuzzy_rllib.write_report("first", tmp_path / "report.html", store=released / "fuzzy-store")
    assert "0.8015 over 2 seeds" in page.read_text()
    sweep = Store(released / "fuzzy-store").read("first")
    assert [trial.number for trial in sweep.search_trials(sweep.variant("tuned").search)] == [0, 1]
    assert [point.env_steps for point in sweep.curve(sweep.run("fuzzy", 0))][-1] == 512


@pytest.mark.parametrize("address", ["first", "models:/first@champion", WINNER])
def test_pulling_the_winner(released, tmp_path, address):
    fuzzy_rllib.pull(address, tmp_path / "bundle", store=released / "fuzzy-store")
    assert json.loads((tmp_path / "bundle" / "policy.json").read_text())["provenance"]["run_id"] == WINNER
    assert fuzzy_rllib.load_policy(tmp_path / "bundle").act(STATES).tolist() == ACTIONS


@pytest.mark.parametrize("variant", ["teacher", "student", "online", "pid"])
def test_each_kind_of_checkpoint_earns_its_stored_score(released, tmp_path, variant):
    fuzzy_rllib.pull("first", tmp_path / "bundle", variant=variant, seed=0, store=released / "fuzzy-store")
    (played,) = fuzzy_rllib.evaluate(tmp_path / "bundle", condition="stress")
    assert played["metrics"]["mae"] == pytest.approx(FIRST_SEEDS[variant][-1])


def test_the_bundle(released):
    assert fuzzy_rllib.load_policy(released / "bundle").act(STATES).tolist() == ACTIONS
    explanation = fuzzy_rllib.explain(released / "bundle", STATES[0])
    assert explanation["decisions"][0]["action"] == ACTIONS[0]
    assert explanation["rules"]["1"].startswith("IF error is high (near 0.9343 m) AND error_rate is high")


def test_running_the_sweep_again_trains_nothing(released, tmp_path, monkeypatch):
    store = shutil.copytree(released / "fuzzy-store", tmp_path / "copy")
    before = fuzzy_rllib.results("first", store=store)
    monkeypatch.setattr(Pool, "start", lambda *_, **__: pytest.fail("a released run was not recognised"))
    summary = fuzzy_rllib.run(released / "sweep.yaml", store=store, quiet=True)
    assert [summary[key] for key in ("runs", "trained", "evaluated", "trials")] == [12, 0, 0, 0]
    assert fuzzy_rllib.results("first", store=store) == before
    assert len(Store(store).client.search_model_versions()) == 1
