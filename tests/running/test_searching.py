"""Searches as `run` carries them out."""

import pytest

SEARCH = {"space": {"algorithm.lr": {"log_range": [1e-4, 1]}}, "trials": 5, "batch": 2, "seeds": 2}
TEACHER = {"name": "dqn", "env_steps": 16, "learning_starts": 8, "batch_size": 4}
STUDENT = {
    "name": "distill",
    "teacher": "teacher",
    "labelled_states": 32,
    "offline_epochs": 1,
    "env_steps": 0,
}


def searching(study, **search):
    study.write(variants={"tuned": {"search": SEARCH | search}, "plain": {"policy.rules": 1}})
    return study


def trials(study, name="tuned"):
    sweep = study.stored()
    found = sweep.search_trials(sweep.variant(name).search)
    return sorted(
        (trial.model_dump(exclude={"seconds"}) for trial in found), key=lambda trial: trial["number"]
    )


@pytest.fixture(scope="module")
def undisturbed(new_study):
    study = searching(new_study())
    study.summary = study.run()
    return study


def test_the_best_trial_is_retrained_on_the_sweeps_own_seeds(undisturbed):
    assert (undisturbed.summary["trials"], undisturbed.summary["trained"]) == (5, 4)
    tried = trials(undisturbed)
    assert [trial["number"] for trial in tried] == [0, 1, 2, 3, 4]
    best = max((trial for trial in tried if trial["score"] is not None), key=lambda trial: trial["score"])
    [job] = [job for job in undisturbed.pool.cohorts if job.settings["policy"]["rules"] == 2]
    assert (job.seeds, job.settings["algorithm"]["lr"]) == ([0, 1], best["values"]["algorithm.lr"])
    assert not set(best["seed_scores"]) & {0, 1}


def test_a_finished_search_is_not_run_again(undisturbed):
    plan = undisturbed.plan()
    assert (plan["done"], plan["variants"][0]["search"]["done"], plan["variants"][0]["changes"]) == (4, 5, [])
    assert undisturbed.run()["trials"] == 0
    assert undisturbed.pool.workers == 0


def test_workers_interruptions_and_extension_change_nothing(undisturbed, study, inline_pool):
    class Interrupted(inline_pool):
        def wait(self):
            super().wait()
            if any(work.func.__name__ == "try_proposal" for work in self.done):
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        searching(study, trials=3).run(pool=Interrupted(3))
    assert study.pool.most_at_once == 3  # a batch of two, and the plain variant beside it
    assert [trial["number"] for trial in trials(study)] == [1]
    assert study.run(pool=inline_pool(3))["trials"] == 2

    [change] = searching(study, trials=5).plan()["variants"][0]["changes"]
    assert change == {"setting": "search.trials", "old": 3, "new": 5}
    assert study.run(pool=inline_pool(2))["trials"] == 2
    assert trials(study) == trials(undisturbed)
    assert study.weights() == undisturbed.weights()


def test_a_search_without_a_winner_fails_only_what_needs_it(study):
    broken = {"env.kwargs": {"trouble": "raise"}, "search": SEARCH | {"trials": 2}}
    study.write(
        seeds=1,
        variants={"broken": broken, "tuned": {"search": SEARCH | {"trials": 1}}},
        ablations=[{"of": "broken", "variants": {"linear": {"policy.rules": 1}}}],
    )
    problems = study.run()["problems"]
    assert len(problems) == 2
    assert all(
        "the search for broken failed" in each["reason"] and "valve" in each["reason"] for each in problems
    )
    assert study.runs()["tuned", 0].status == "finished"
    assert study.run()["trials"] == 2


def test_a_students_search_has_teachers_of_its_own(study):
    student = {"algorithm": STUDENT, "search": SEARCH | {"trials": 2, "seeds": [7]}}
    study.write(seeds=1, variants={"teacher": {"algorithm": TEACHER}, "tuned": student})
    assert study.run()["problems"] == []
    jobs = [(job.settings["algorithm"]["name"], job.seeds) for job in study.pool.cohorts]
    assert sorted(jobs) == [("distill", [0]), ("dqn", [0]), ("dqn", [7])]
    assert [trial["status"] for trial in trials(study)] == ["finished", "finished"]
