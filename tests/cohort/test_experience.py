import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.utils.postprocessing.value_predictions import compute_value_targets

from fuzzy_rllib.cohort.advantages import generalised_advantages
from fuzzy_rllib.cohort.replay import Replay
from fuzzy_rllib.cohort.streams import derived_seeds, reporting_scenarios, validation_scenarios


@given(
    seed=st.integers(0, 1000),
    endings=st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=4),
    gamma=st.floats(0, 1),
    gae_lambda=st.floats(0, 1),
)
def test_advantages_match_rllibs_episode_by_episode(seed, endings, gamma, gae_lambda):
    rng, columns, expected = np.random.default_rng(seed), [], []
    for length, terminates in endings:
        rewards, values = rng.normal(size=length), rng.normal(size=length + 1)
        last = np.arange(length) == length - 1
        columns.append([rewards, values[:-1], values[1:], last & terminates, last & (not terminates)])
        # RLlib gives each episode one more row, which holds the value to bootstrap from.
        ended = np.arange(length + 1) >= length - 1
        flags = ended & terminates, ended & (not terminates)
        targets = compute_value_targets(values, np.append(rewards, 0), *flags, gamma, gae_lambda)
        expected += list(targets[:-1] - values[:-1])
    arrays = (np.concatenate(column)[None, :, None] for column in zip(*columns, strict=True))
    assert generalised_advantages(*arrays, gamma, gae_lambda).ravel() == pytest.approx(expected, abs=1e-5)


@given(capacity=st.integers(1, 9), count=st.integers(1, 4), additions=st.integers(1, 8))
def test_replay_draws_each_seeds_latest_rows_and_keeps_columns_together(capacity, count, additions):
    replay = Replay(seeds=[0, 1], capacity=capacity, batch_size=300)
    rows = np.arange(count * additions) + np.array([[0], [1000]])
    for added in np.split(rows, additions, axis=1):
        replay.add({"row": added, "pair": np.stack([added, -added], axis=-1)})
    batch = replay.sample()
    assert [set(drawn) for drawn in batch["row"].tolist()] == [set(own[-capacity:]) for own in rows.tolist()]
    assert (batch["pair"][..., 1] == -batch["row"]).all()


def test_no_reset_seed_serves_two_seeds_or_two_purposes():
    resets = validation_scenarios(50)
    for seed in range(10):
        resets += derived_seeds(seed, "training", 16) + reporting_scenarios(seed, 100)
    assert len(set(resets)) == len(resets)
    assert reporting_scenarios(3, 100)[:5] == reporting_scenarios(3, 5)
