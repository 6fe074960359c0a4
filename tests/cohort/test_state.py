"""The parts of a cohort give and take their state, through the format of a snapshot."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fuzzy_rllib.algorithms import snapshot_format
from fuzzy_rllib.algorithms.history import History, Pause
from fuzzy_rllib.algorithms.snapshot_format import decode, encode
from fuzzy_rllib.cohort.replay import Replay
from fuzzy_rllib.cohort.rollouts import CohortEnvs
from fuzzy_rllib.cohort.state import Misfit, Unsavable, restore, state_of
from fuzzy_rllib.cohort.streams import stream, uniforms
from fuzzy_rllib.cohort.tally import Tally
from fuzzy_rllib.envs.making import make_env
from fuzzy_rllib.envs.settings import EnvSettings

SAMPLE = {"rows": np.arange(6.0).reshape(2, 3).T, "flags": torch.tensor([True, False]), "step": 3}


def carried(component, positions, seeds):
    return [decode(encode(state_of(component, position, seeds))) for position in positions]


def test_values_come_back_with_their_types():
    rng = stream(1, "any")
    rng.integers(5, dtype=np.uint32)  # leaves half of an output waiting
    rng.spawn(2)
    plain = [None, True, 2**100, 0.1, float("inf"), "text", (1, [2]), {"array": "0", 4: ()}]
    values = [*plain, np.float32(0.1), np.float64(0.1), np.zeros((0, 2), np.int8), np.array(7), SAMPLE]
    *back, twin = decode(encode([*values, rng]))
    assert repr(back) == repr(values)
    assert (
        twin.integers(99, size=9, dtype=np.uint32).tolist()
        == rng.integers(99, size=9, dtype=np.uint32).tolist()
    )
    assert twin.spawn(1)[0].random() == rng.spawn(1)[0].random()


@pytest.mark.parametrize("value", [object(), np.array(["text"]), np.array([None]), {1, 2}])
def test_what_only_a_pickle_could_hold_is_refused(value):
    with pytest.raises(Unsavable):
        encode({"value": value})


def test_every_flipped_bit_and_every_cut_is_noticed():
    content = encode(SAMPLE)
    for place in range(len(content)):
        flipped = [
            content[:place] + bytes([content[place] ^ 1 << bit]) + content[place + 1 :] for bit in range(8)
        ]
        for damaged in (content[:place], *flipped):
            with pytest.raises(Misfit, match="is damaged"):
                decode(damaged)


def test_another_format_is_named(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(snapshot_format, "FORMAT_VERSION", 2)
        content = encode(SAMPLE)
    with pytest.raises(Misfit, match="has format 2"):
        decode(content)


def test_a_subclass_that_declares_nothing_cannot_be_saved():
    class Prioritised(Replay):
        pass

    with pytest.raises(Unsavable, match="Prioritised"):
        state_of(Prioritised([0], 4, 2), 0, 1)


def test_states_of_different_moments_do_not_make_a_cohort():
    draws = uniforms([0, 1], "any", (2,))
    early = state_of(draws, 0, 2)
    next(draws)
    with pytest.raises(Misfit):
        restore(draws, [early, state_of(draws, 1, 2)])


@given(taken=st.integers(0, 12), size=st.sampled_from([1, 3000, 20_000]))
def test_uniforms_go_on_within_and_across_blocks(taken, size):
    draws, resumed = uniforms([3, 4], "any", (size,)), uniforms([4], "any", (size,))
    for _ in range(taken):
        next(draws)
    restore(resumed, carried(draws, [1], 2))
    assert (next(resumed)[0] == stream(4, "any").random((taken + 1, size))[-1]).all()


@pytest.mark.parametrize(
    ("env", "kwargs"),
    [
        ("CartPole-v1", {}),
        ("CartPole-v1", {"sutton_barto_reward": True}),
        ("Acrobot-v1", {"render_mode": None}),
        ("MountainCar-v0", {"goal_velocity": 0.01}),
        ("MountainCarContinuous-v0", {}),
        ("Pendulum-v1", {}),
        ("fuzzy_rllib/MassSpringDamper-v0", {}),
        ("fuzzy_rllib/TwoLinkArm-v0", {}),
    ],
)
@pytest.mark.parametrize("before", [0, 25])
def test_environments_go_on_within_their_episodes(env, kwargs, before):
    settings = EnvSettings(id=env, kwargs=kwargs | {"max_episode_steps": 17})
    space = make_env(settings).action_space
    space.seed(0)
    actions = np.array([[[space.sample() for _ in range(2)] for _ in range(3)] for _ in range(60)])
    whole, resumed = CohortEnvs(settings, [0, 1, 2], 2), CohortEnvs(settings, [2, 0], 2)
    for action in actions[:before]:
        whole.step(action)
    restore(resumed, carried(whole, [2, 0], 3))
    for action in actions[before:]:
        for ours, theirs in zip(resumed.step(action[[2, 0]])[:4], whole.step(action), strict=False):
            np.testing.assert_array_equal(ours, theirs[[2, 0]], strict=True)
    assert resumed.returns == whole.returns[::-2]
    assert (resumed.covered(0) == whole.covered(2)).all()


@given(stretches=st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=8))
def test_a_tally_that_forgets_marks_equals_one_that_never_made_them(stretches):
    often, seldom, rng = Tally(2, 3), Tally(2, 3), stream(0, "any")
    kept = {0}
    for length, stays in stretches:
        for values in torch.from_numpy(rng.normal(size=(length, 2, 3))):
            often.add(values)
            seldom.add(values)
        often.mark()
        if stays:
            seldom.mark()
            kept.add(seldom.count)
    often.keep(kept)
    torch.testing.assert_close(often.means(), seldom.means(), rtol=0, atol=0, equal_nan=True)


@given(merits=st.lists(st.sampled_from([np.nan, 0, 1, 2]), min_size=1, max_size=8))
def test_a_partial_history_keeps_the_weights_of_its_latest_best_and_of_its_last_pause(merits):
    pauses = [Pause(step, step, step, {}, merit, {}, step, None, []) for step, merit in enumerate(merits)]
    history = History(whole=False, pauses=pauses)
    best = sorted((merit, step) for step, merit in enumerate(merits) if not np.isnan(merit))[-1:]
    expected = {len(merits) - 1, *(step for _, step in best)}
    assert {pause.steps for pause in history.pauses if pause.weights is not None} == expected
