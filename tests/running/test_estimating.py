import pytest

from fuzzy_rllib import InputError
from fuzzy_rllib import plan as make_plan
from fuzzy_rllib.running import estimating
from fuzzy_rllib.sweep import probing

PACE = probing.Pace(
    update=probing.Cost(once=0.6, each=0.25),
    validation_step=probing.Cost(once=0.1, each=0.01),
    test_step=probing.Cost(once=0.2, each=0.1),
    episode_limit=10,
    memory=10**9,
)


@pytest.fixture
def probed(monkeypatch):
    """Gives every cohort the same known pace, and lists the size of each that is probed."""
    sizes = []
    monkeypatch.setattr(estimating, "probe", lambda settings, seeds: sizes.append(seeds) or PACE)
    return sizes


def estimate(study, cpus):
    return make_plan(study.sweep, estimate=True, cpus=cpus, store=study.store)["estimate"]


def test_cohorts_are_laid_on_the_workers_and_like_ones_share_a_probe(study, probed):
    study.write(variants={"rates": {"grid": {"algorithm.lr": [0.1, 0.2, 0.3]}}})
    found = estimate(study, cpus=2)
    # Each cohort: 1 s to build and 4 updates; then 3 + 1 validations and 1 test, of up to 10 steps each.
    assert found["core_seconds"] == [3 * 2.0, pytest.approx(3 * (2.0 + 4 * 0.1 + 1.0))]
    assert found["seconds"] == [2 * 2.0, pytest.approx(2 * 3.4)]
    assert 2e9 < found["memory_bytes"] < 4e9
    assert probed == [2]


def test_a_search_counts_with_its_trials_and_what_is_done_does_not(study, probed):
    study.write(variants={"plain": {}})
    study.run()
    search = {"space": {"algorithm.lr": {"range": [0.1, 1]}}, "trials": 7, "seeds": 5}
    study.write(variants={"plain": {}, "tuned": {"search": search}})
    assert estimate(study, cpus=1)["core_seconds"][0] == (7 + 1) * 2.0
    assert probed == [2, 5]


def test_the_probe_trains_for_real_and_writes_nothing(new_study, monkeypatch):
    monkeypatch.setattr(probing, "_TRAINING_SECONDS", 0)
    study = new_study(with_store=False)
    study.write(variants={"long": {"algorithm.env_steps": 10**9}})
    least, most = estimate(study, cpus=1)["seconds"]
    assert 10**9 / 32 * 1e-6 < least <= most  # no update takes under a microsecond
    assert not study.store.exists()

    study.write(env={"id": "plant:Line-v0", "kwargs": {"trouble": "raise"}})
    with pytest.raises(InputError, match=r"Cannot time default: RuntimeError: the .* is stuck"):
        estimate(study, cpus=1)
