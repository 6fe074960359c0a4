import math

import pytest

from fuzzy_rllib.records import CurvePoint, Evaluation, Failure, RunOutcome, Training
from fuzzy_rllib.search.records import Proposal
from fuzzy_rllib.search.tuning import Hopeless, Referee, run_proposal

BASE = {
    "env": {"id": "CartPole-v1"},
    "algorithm": {"name": "ppo", "env_steps": 512, "rollout_steps": 128, "epochs": 1},
    "policy": {"name": "tsk"},
    "evaluation": {"validations": 4, "validation_episodes": 2},
}


def proposal(cutoff=None, **values):
    return Proposal(number=0, values=values, cutoffs=[cutoff])


def point(seed, env_steps, value):
    return CurvePoint(seed, env_steps, updates=0, values={"validation/return": value})


def outcome(seed, score, status="finished"):
    training = Training(
        status, "the loss is NaN", 100, 10, 0.0, parameters=1, rules=2, weights_sha256="", checkpoint=b""
    )
    scores = Evaluation(validation={"default": {"return": score}}, test={"default": {"return": [1e9]}})
    return RunOutcome(seed, training, scores)


@pytest.mark.parametrize(("direction", "cutoff"), [("max", 21), ("min", 19)])
def test_a_rung_waits_for_every_seed_and_judges_their_mean(search_of, direction, cutoff):
    referee = Referee(search_of(direction=direction), proposal(cutoff), total_env_steps=100)
    referee.watch([point(100, 25, 0), point(101, 25, 0), point(100, 50, 10), point(100, 75, 99)])
    with pytest.raises(Hopeless, match="scored 20 after 50%"):
        referee.watch([point(101, 50, 30)])


@pytest.mark.parametrize(("kind", "rung_score", "score"), [("checkpoint", 20, 70), ("curve", 10, 30)])
def test_the_score_is_a_mean_of_validation_scores(search_of, kind, rung_score, score):
    referee = Referee(search_of(score=kind), proposal(cutoff=rung_score), total_env_steps=100)
    for env_steps, values in [(25, (0, 0)), (50, (10, 30)), (100, (60, 80))]:
        referee.watch([point(seed, env_steps, value) for seed, value in zip((100, 101), values, strict=True)])
    trial = referee.conclude([outcome(100, 60), outcome(101, 80)])
    assert (trial.status, trial.rung_scores, trial.score, trial.rules) == ("finished", [rung_score], score, 2)


@pytest.mark.parametrize(
    "lost",
    [outcome(101, 500, "diverged"), outcome(101, math.nan), RunOutcome(101, failure=Failure("leak", ""))],
)
def test_one_lost_seed_leaves_a_trial_without_a_score(search_of, lost):
    trial = Referee(search_of(), proposal(), total_env_steps=100).conclude([outcome(100, 500), lost])
    assert (trial.status, trial.score) == ("failed", None)
    assert trial.reason.startswith("seed 101 ")


def test_a_real_cohort_finishes_or_stops_at_its_rung(search_of):
    search, values = search_of(base=BASE), {"policy.rules": 3}
    whole = run_proposal(search, proposal(**values), teachers={})
    assert (whole.status, whole.rules, list(whole.seed_scores)) == ("finished", 3, [100, 101])
    stopped = run_proposal(search, proposal(cutoff=501, **values), teachers={})
    assert (stopped.status, stopped.score, stopped.rung_scores) == ("stopped", None, whole.rung_scores)


def test_values_that_do_not_fit_together_fail_only_their_trial(search_of):
    trial = run_proposal(search_of(base=BASE), proposal(**{"algorithm.num_envs": 7}), teachers={})
    assert trial.status == "failed"
    assert "multiple of num_envs" in trial.reason
