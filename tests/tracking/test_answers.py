import csv
import io
import json
import math
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import fuzzy_rllib
from fuzzy_rllib.answers import wording
from fuzzy_rllib.answers.comparing import findings
from fuzzy_rllib.answers.overview import Overview
from fuzzy_rllib.answers.sufficiency import arrivals, smallest_rule_bases
from fuzzy_rllib.answers.winner import NoWinner, pick_winner
from fuzzy_rllib.errors import InputError

BASELINE = [400, 410, 420, 430, 440, 450, 460, 470, 480, 490]
SCORES = {
    "ahead": np.add(BASELINE, [5, 7, 9, 11, 13, 15, 17, 19, 21, 23]).tolist(),
    "behind": np.add(BASELINE, [-5, -5, -5, -9, -9, -20, -30, -30, 0, 2]).tolist(),
    "same": BASELINE,
    "unstable": [*np.add(BASELINE[:9], 3).tolist(), {"score": 20, "status": "diverged"}],
    "=broken [red]\x1b[2J": [None, *BASELINE[1:]],
    "neural": BASELINE,
}


@pytest.fixture(scope="module")
def sweep(new_store, made_up):
    return made_up.sweep(new_store(), SCORES, rules={"neural": None})


def test_results_have_the_contracts_keys(sweep, command):
    status, output, _ = command("results", "demo", "--json", *sweep.store.flags)
    rows = json.loads(output)
    assert (status, len(rows), rows) == (0, 60, fuzzy_rllib.results("demo", store=sweep.store.folder))
    assert rows[0] == {
        "variant": "ahead",
        "seed": 0,
        "condition": "default",
        "status": "finished",
        "reason": None,
        "env_steps": 400,
        "updates": 40,
        "parameters": 20,
        "rules": 2,
        "weights_sha256": sweep.runs()[0].weights_sha256,
        "run_id": sweep.runs()[0].run_id,
        "metrics": {"return": 405, "error": -405},
    }
    assert (rows[40]["status"], rows[40]["reason"], rows[40]["metrics"]) == ("failed", "the tank burst", {})


def test_comparisons_are_scipys_and_statsmodels(sweep, command):
    ahead, behind, same, unstable, broken = json.loads(
        command("compare", "demo", "--json", *sweep.store.flags)[1]
    )
    differences = [np.subtract(scores, BASELINE) for scores in (SCORES["ahead"], SCORES["behind"])]
    differences.append(np.array([3] * 9 + [-470]))
    p_values = [stats.wilcoxon(each, method=stats.PermutationMethod()).pvalue for each in differences]
    adjusted = multipletests([*p_values, 1, 1], method="holm")[1]  # the incomplete comparison still counts
    for row, each, p, p_holm in zip((ahead, behind, unstable), differences, p_values, adjusted, strict=False):
        expected = (each.mean(), *stats.ttest_1samp(each, 0).confidence_interval(), p, p_holm)
        assert [row[key] for key in ("difference", "ci_low", "ci_high", "p", "p_holm")] == pytest.approx(
            expected
        )
    assert [row["better"] for row in (ahead, behind, same, unstable)] == ["ahead", "neural", None, None]
    assert (behind["n"], behind["n_nonzero"], unstable["n_diverged"]) == (10, 9, 1)
    assert (same["p"], same["p_holm"], same["significant"], same["n_nonzero"]) == (1, 1, False, 0)
    assert broken == {
        "family": "main",
        "variant": "=broken [red]\x1b[2J",
        "baseline": "neural",
        "condition": "default",
        "metric": "return",
        "complete": False,
        "n": 9,
        "n_diverged": 0,
    } | dict.fromkeys(
        ["n_nonzero", "difference", "ci_low", "ci_high", "p", "p_holm", "significant", "better"]
    )


def test_verdicts_claim_no_more_than_the_test_shows(sweep):
    assert list(map(wording.verdict, findings(sweep))) == [
        "ahead is better than neural in return on most seeds (10 better, 0 worse, 0 tied; Holm p = 0.0098).",
        "behind is worse than neural in return on most seeds (1 better, 8 worse, 1 tied; Holm p = 0.031).",
        "same tied with neural in return on every seed (Holm p = 1).",
        "unstable and neural show no significant difference in return"
        " (9 better, 1 worse, 0 tied; Holm p = 0.28; 1 run diverged).",
        "=broken [red]\x1b[2J against neural in return is incomplete:"
        " =broken [red]\x1b[2J has scores for 9 of 10 seeds (1 failed).",
    ]


@pytest.mark.parametrize(
    ("scores", "metric", "words"),
    [
        ([101] * 11 + [0], "return", "is better than neural in return on most seeds"),
        ([101] * 11 + [0], "return", "But the mean difference, -7.417 [-25.94, 11.11], points the other way"),
        ([101] * 6 + [900], "error", "is better than neural in error on most seeds"),
        ([101] * 6 + [900], "error", "includes zero"),
        ([100] * 6 + [101] * 6, "return", "on most seeds where they differ"),
        (
            [110, 111, 112],
            "return",
            "takes at least 6 seeds. The uncorrected interval of the mean difference",
        ),
    ],
)
def test_a_verdict_says_when_the_test_and_the_interval_part(store, made_up, scores, metric, words):
    sweep = made_up.sweep(store, {"fuzzy": scores, "neural": [100] * len(scores)}, metric=metric)
    assert words in wording.verdict(findings(sweep)[0])


def test_a_large_family_gets_a_sentence_per_variant(store, made_up):
    conditions = [f"wind={speed}" for speed in range(9)]
    fuzzy, neural = (made_up.variant(name, 9, conditions=conditions) for name in ("fuzzy", "neural"))
    with store.writing(made_up.plan(fuzzy, neural)) as writer:
        for seed in range(9):
            outcome = made_up.outcome(fuzzy, seed, 2)
            outcome.evaluation.test["wind=8"]["return"] = [0]
            writer.finish(fuzzy, outcome)
            writer.finish(neural, made_up.outcome(neural, seed, 1))
    assert Overview(store.read("demo")).families[0].sentences() == [
        f"fuzzy against neural: better on most seeds in return ({', '.join(conditions[:8])});"
        " worse on most seeds in return (wind=8)."
    ]


def test_the_terminal_shows_each_seed_and_names_as_text(sweep, command):
    status, output, _ = command("compare", "demo", *sweep.store.flags)
    assert status == 0
    assert "20 403 413 423 433 443 453 463 473 483" in output
    assert all(words in output for words in ("10 (1 diverged)", "does not mean equal", "zero width", "[red]"))
    assert "Winner: ahead, seed 9 (2 rules)" in output
    assert "IQM" in command("compare", "demo", "--details", *sweep.store.flags)[1]
    listing = command("results", "demo", *sweep.store.flags)[1]
    assert "the tank burst" in listing
    assert "\x1b" not in output + listing


@pytest.mark.parametrize(
    ("name", "column", "value"), [("results", "error", "-405.0"), ("compare", "difference", "14.0")]
)
def test_csv_keeps_numbers_as_numbers_and_names_as_text(sweep, command, name, column, value):
    rows = list(csv.DictReader(io.StringIO(command(name, "demo", "--csv", *sweep.store.flags)[1])))
    assert rows[0][column] == value
    assert "'=broken [red] [2J" in {row["variant"] for row in rows}
    assert command(name, "demo", "--csv", "--json", *sweep.store.flags)[0] == 2


def test_a_score_that_is_not_finite_is_null_and_leaves_its_comparison_incomplete(store, made_up, command):
    made_up.sweep(store, {"fuzzy": [{"score": math.inf}, 3], "neural": [1, 2]})
    assert json.loads(command("results", "demo", "--json", *store.flags)[1])[0]["metrics"]["return"] is None
    assert json.loads(command("compare", "demo", "--json", *store.flags)[1])[0]["complete"] is False


def lucky(validation):
    return {"score": 1000, "validation": validation}


@pytest.mark.parametrize(
    ("scores", "rules", "metric", "expected"),
    [
        pytest.param({"a": [1, 9], "b": [6, 7]}, {}, "return", ("b", 1), id="mean before the luckiest seed"),
        pytest.param({"a": [1, 9], "b": [6, 7]}, {}, "error", ("b", 1), id="lower is better"),
        pytest.param({"a": [lucky(1)] * 2, "b": [2, lucky(1)]}, {}, "return", ("b", 0), id="never on test"),
        pytest.param({"a": [5, 5], "b": [5, 5]}, {"a": 4}, "return", ("b", 0), id="fewer rules, lower seed"),
        pytest.param({"a": [5, 5], "b": [5, 5]}, {"a": None}, "return", ("b", 0), id="rules before none"),
        pytest.param({"a": [lucky(math.inf), 9], "b": [1, 2]}, {}, "return", ("b", 1), id="infinity"),
        pytest.param({"a": [None, 9], "b": [1, 2]}, {}, "return", ("b", 1), id="a failure never helps"),
        pytest.param({"a": [lucky(math.nan), 9], "b": [None, 2]}, {}, "return", ("a", 1), id="none complete"),
    ],
)
def test_who_wins(store, made_up, scores, rules, metric, expected):
    winner = pick_winner(made_up.sweep(store, scores | {"baseline": [99, 99]}, rules=rules, metric=metric))
    assert (winner.run.variant, winner.run.seed) == expected


def test_a_variant_or_seed_can_be_asked_for(sweep):
    assert pick_winner(sweep).reason.startswith(
        "ahead has the best mean validation return (459 over 10 seeds)"
    )
    assert pick_winner(sweep, variant="neural").run == sweep.run("neural", 9)
    assert pick_winner(sweep, seed=3).run == sweep.run("ahead", 3)
    assert "last finite checkpoint" in pick_winner(sweep, "unstable", 9).reason
    with pytest.raises(InputError, match="Its variants are: ahead, behind"):
        pick_winner(sweep, variant="typo")
    with pytest.raises(InputError, match="no seed 10"):
        pick_winner(sweep, seed=10)
    with pytest.raises(NoWinner, match="the tank burst"):
        pick_winner(sweep, "=broken [red]\x1b[2J", 0)


def test_a_sweep_that_failed_everywhere_has_no_winner(store, made_up, command):
    with pytest.raises(NoWinner, match="the tank burst"):
        pick_winner(made_up.sweep(store, {"fuzzy": [None, None]}))
    assert "No winner." in command("compare", "demo", *store.flags)[1]
    assert command("compare", "demo", "--csv", *store.flags)[1].startswith("family,variant,baseline,")


def test_the_smallest_rule_base_that_is_no_worse_and_the_time_to_a_threshold(store, made_up):
    scores = {
        "one": [500] * 7 + [100],
        "two": [495] * 8,
        "four": [500] * 8,
        "eight": [{"score": 510, "validation": 499}] * 8,  # the best on test only
        "neural": [None] + [480] * 7,
    }
    rules = {"one": 1, "two": 2, "four": 4, "eight": 8, "neural": None}
    sweep = made_up.sweep(store, scores, rules=rules, margin=10, threshold=370)
    (answer,) = smallest_rule_bases(sweep, sweep.plan.families[0])
    assert answer.sentence() == (
        "The smallest rule base shown to be no worse than the best variant, four, within 10 in return"
        " is two (2 rules; Holm p = 0.0078)."
    )
    reached = {each.variant: each for each in arrivals(sweep, sweep.plan.families[0])}
    assert reached["one"].env_steps == [300] * 7 + [math.inf]
    assert (reached["neural"].reached, reached["neural"].median_updates) == (7, 40)
    assert reached["eight"].median_env_steps == math.inf


def test_reading_loads_neither_torch_nor_ray_and_turns_telemetry_off(sweep, tmp_path):
    script = """if True:
        import socket, sys
        socket.socket.connect = socket.getaddrinfo = None  # whatever happens, nothing leaves this process
        import fuzzy_rllib
        fuzzy_rllib.write_report("demo", sys.argv[2], store=sys.argv[1])
        from mlflow.telemetry import get_telemetry_client
        print({"torch", "ray"} & set(sys.modules), get_telemetry_client())
    """
    bare = {"HOME": str(tmp_path), "MPLCONFIGDIR": matplotlib.get_cachedir()}
    words = [sys.executable, "-c", script, sweep.store.folder, tmp_path / "report.html"]
    assert subprocess.run(words, env=bare, capture_output=True, text=True).stdout == "set() None\n"
