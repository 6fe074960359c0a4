"""What `run` trains, and what `plan` says it will, as a sweep is extended and changed."""

import pytest

from fuzzy_rllib.cli.sweep_views import print_plan
from fuzzy_rllib.running import cohorts

STUDENT = {
    "name": "distill",
    "teacher": "teacher",
    "labelled_states": 32,
    "offline_batch_size": 16,
    "offline_epochs": 1,
    "env_steps": 0,
}
TEACHER = {"name": "dqn", "env_steps": 16, "learning_starts": 8, "batch_size": 4}


def tally(plan):
    return plan["done"], plan["to_train"], plan["to_evaluate"]


def changes(plan):
    return [(change["setting"], change["old"], change["new"]) for change in plan["variants"][0]["changes"]]


def test_plan_writes_nothing(new_study):
    study = new_study(with_store=False)
    assert tally(study.plan()) == (0, 2, 0)
    assert {path.name for path in study.folder.iterdir()} == {"plant.py", "sweep.yaml"}


def test_a_finished_sweep_starts_no_workers(study):
    assert study.run()["trained"] == 2
    first = study.runs()
    assert tally(study.plan()) == (2, 0, 0)
    assert study.run()["trained"] == 0
    assert study.pool.workers == 0
    assert study.runs() == first


def test_a_new_seed_or_variant_costs_only_itself(study):
    study.write(variants={"two": {}})
    study.run()
    first = study.runs()
    study.write(seeds=3, variants={"two": {}, "three": {"policy.rules": 3}})
    plan = study.plan()
    assert tally(plan) == (2, 4, 0)
    assert changes(plan) == [("seeds", [0, 1], [0, 1, 2])]
    assert study.run()["trained"] == 4
    trained = {job.settings["policy"]["rules"]: job.seeds for job in study.pool.cohorts}
    assert trained == {2: [2], 3: [0, 1, 2]}
    assert first.items() <= study.runs().items()


def test_a_changed_setting_is_named_and_trained_again(study, capsys):
    study.run("algorithm.lr=0.01")
    first = study.weights()
    plan = study.plan("algorithm.lr=0.02")
    assert (tally(plan), changes(plan)) == ((0, 2, 0), [("algorithm.lr", 0.01, 0.02)])
    print_plan(plan)
    assert "algorithm.lr: 0.01 -> 0.02" in capsys.readouterr().out
    study.run("algorithm.lr=0.02")
    assert not set(first.values()) & set(study.weights().values())
    assert study.run("algorithm.lr=0.01")["trained"] == 0
    assert study.weights() == first


def test_a_changed_environment_file_never_gives_a_stale_result(study):
    study.run()
    first = study.runs()
    study.edit_plant()
    plan = study.plan()
    assert (tally(plan), changes(plan)) == ((0, 2, 0), [("code", None, None)])
    study.run()
    for key, run in study.runs().items():
        assert run.run_id != first[key].run_id
        assert run.score("default", "return") > first[key].score("default", "return")  # each step pays 1 more


def test_a_file_edited_during_a_run_is_not_recorded_as_the_old_one(study, inline_pool):
    class Editing(inline_pool):
        def wait(self):
            study.edit_plant()
            super().wait()

    summary = study.run(pool=Editing(1))
    assert summary["trained"] == 0
    assert ["plant was edited" in problem["reason"] for problem in summary["problems"]] == [True, True]


@pytest.mark.parametrize("change", ["evaluation.episodes=3", "evaluation.conditions={slow: {push: 0.1}}"])
def test_other_test_settings_evaluate_without_training(study, change):
    study.run()
    first = study.runs()
    assert tally(study.plan(change)) == (0, 0, 2)
    summary = study.run(change)
    assert (summary["trained"], summary["evaluated"], summary["problems"]) == (0, 2, [])
    for key, run in study.runs().items():
        assert (run.run_id, run.weights_sha256) == (first[key].run_id, first[key].weights_sha256)
        assert run.test != first[key].test


def test_a_split_cohort_gives_the_same_weights(new_study, inline_pool, monkeypatch):
    monkeypatch.setattr(cohorts, "_SHORTEST_SPLIT_SECONDS", 0)
    whole, split = new_study(), new_study()
    whole.run("seeds=3")
    split.run("seeds=3", pool=inline_pool(2))
    assert sorted(job.seeds for job in split.pool.cohorts) == [[0, 1], [2]]
    assert split.weights() == whole.weights()
    assert len(set(whole.weights().values())) == 3


def test_variants_with_the_same_training_share_it(study, inline_pool):
    study.write(variants={"few": {}, "many": {"evaluation.episodes": 3}, "copy": {}})
    summary = study.run(pool=inline_pool(3))
    assert (summary["trained"], summary["evaluated"], summary["problems"]) == (2, 2, [])
    assert len({run.run_id for run in study.runs().values()}) == 2


def test_students_get_their_own_seeds_teacher(study, inline_pool):
    students = {"algorithm": STUDENT, "grid": {"policy.rules": [1, 2]}}
    study.write(variants={"student": students, "other": {}, "teacher": {"algorithm": TEACHER}})
    assert study.run(pool=inline_pool(1))["problems"] == []
    sweep, jobs = study.stored(), study.pool.cohorts
    assert jobs[0].settings["algorithm"]["name"] == "dqn"
    checkpoints = {run.seed: sweep.checkpoint(run) for run in sweep.runs("teacher")}
    assert [job.teachers for job in jobs if job.teachers] == [checkpoints, checkpoints]


def test_a_failed_teacher_fails_its_students_and_nothing_else(study, capsys):
    teacher = {"algorithm": TEACHER, "env.kwargs": {"trouble": "raise"}}
    study.write(seeds=1, variants={"student": {"algorithm": STUDENT}, "other": {}, "teacher": teacher})
    assert {problem["variant"]: problem["reason"] for problem in study.run()["problems"]} == {
        "teacher": "RuntimeError: the [red]valve[/red] is stuck",
        "student": "its teacher, teacher, failed",
    }
    assert "teacher, seed 0, failed: RuntimeError: the [red]valve[/red] is stuck" in capsys.readouterr().err
    assert study.runs()["other", 0].status == "finished"
    assert tally(study.plan()) == (1, 2, 0)
