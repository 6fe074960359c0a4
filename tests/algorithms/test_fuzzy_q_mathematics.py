import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from statsmodels.regression.linear_model import WLS

from fuzzy_rllib.algorithms.fuzzy_q import clustering, growth, least_squares
from fuzzy_rllib.policies.linked import PARKED

quick = settings(max_examples=60, derandomize=True, deadline=None)
unit_samples = arrays(float, st.tuples(st.integers(1, 40), st.integers(1, 4)), elements=st.floats(0, 1))


def distances(centres, sample):
    return np.linalg.norm(centres - sample[:, None], axis=-2) / np.sqrt(len(sample))


def cluster(samples, threshold, slots):
    """Yields one learner's live centres [coordinates, clusters] and radii after each sample."""
    centres, radii = np.full((1, samples.shape[1], slots), PARKED), np.zeros((1, slots))
    for sample in samples:
        clustering.absorb(centres, radii, sample[None], distances(centres, sample), threshold)
        alive = centres[0, 0] < PARKED
        yield centres[0][:, alive], radii[0, alive]


@quick
@given(unit_samples, st.floats(0.01, 0.5))
def test_ecm_keeps_radii_small_and_every_past_sample_covered(samples, threshold):
    for seen, (centres, radii) in enumerate(cluster(samples, threshold, slots=40), 1):
        assert radii.max() <= threshold
        assert len(radii) <= seen
        for sample in samples[:seen]:
            assert (distances(centres, sample) <= radii + 1e-12).any()


def test_ecm_by_hand():
    samples = np.array([[0.1], [0.2], [0.16], [0.28], [0.6], [0.9]])
    steps = [np.concatenate([centres[0], radii]) for centres, radii in cluster(samples, 0.1, slots=2)]
    expected = [[0.1, 0], [0.15, 0.05], [0.15, 0.05], [0.19, 0.09], [0.19, 0.6, 0.09, 0]]
    for step, values in zip(steps, [*expected, expected[-1]], strict=True):  # the last finds no free slot
        assert step == pytest.approx(values)


def recursive(regressors, targets, weights, forgetting, drift=0.0):
    terms = regressors.shape[1]
    b, p = np.zeros((1, terms)), least_squares.initial_covariance(terms)[None]
    for v, y, w in zip(regressors, targets, weights, strict=True):
        b, p = least_squares.update(b, p, v[None], y[None], w[None], forgetting, drift)
        yield b[0], p[0]


def weighted_fit(regressors, targets, weights, ridge):
    """The ridge enters as one more sample for each term, which asks for b = 0."""
    terms = regressors.shape[1]
    rows, weights = np.vstack([regressors, np.eye(terms)]), np.append(weights, [ridge] * terms)
    return WLS(np.append(targets, np.zeros(terms)), rows, weights).fit()


@quick
@given(st.integers(0, 2**32), st.integers(1, 60), st.sampled_from([1.0, 0.99, 0.9]))
def test_recursive_least_squares_equals_the_batch_solution(seed, count, forgetting):
    rng = np.random.default_rng(seed)
    regressors, targets, weights = rng.random((count, 4)), rng.normal(size=count), rng.uniform(0.1, 1, count)
    *_, (b, p) = recursive(regressors, targets, weights, forgetting)
    faded = weights * forgetting ** np.arange(count)[::-1]
    batch = weighted_fit(regressors, targets, faded, forgetting**count / least_squares.INITIAL_VARIANCE)
    assert b == pytest.approx(batch.params, abs=1e-8)
    assert p == pytest.approx(batch.normalized_cov_params, abs=1e-8)


def test_the_offline_fit_is_weighted_least_squares_even_with_collinear_terms():
    rng = np.random.default_rng(0)
    regressors = np.column_stack([np.ones(30), rng.random((30, 2)), np.full(30, 0.5)])
    targets, weights = rng.normal(size=30), rng.random(30)
    expected = weighted_fit(regressors, targets, weights, least_squares.RIDGE).params
    assert least_squares.fit(regressors, targets, weights) == pytest.approx(expected)


@pytest.mark.parametrize(("drift", "follows"), [(0.0, False), (0.003, True)])
def test_p_stays_bounded_over_a_long_run_that_never_excites_one_direction(drift, follows):
    rng, count = np.random.default_rng(0), 20_000
    regressors = np.column_stack([np.ones(count), rng.random((count, 2)), np.full(count, 0.5)])
    targets = np.where(np.arange(count) < count - 500, 1.0, 3.0)
    b, p = map(np.array, zip(*recursive(regressors, targets, np.ones(count), 0.99, drift), strict=True))
    assert p.trace(axis1=1, axis2=2).max() <= least_squares.TRACE_LIMIT / 0.99
    assert np.array_equal(p, p.mT)
    assert np.linalg.eigvalsh(p).min() > 0
    assert (abs(regressors[-1] @ b[-1] - 3) < 0.01) == follows  # only drift keeps up with a moving target


def test_growth_reuses_near_sets_and_fits_widths_to_the_wider_gap():
    centres, widths = np.full((1, 2, 4), PARKED), np.ones((1, 2, 4))
    added = []
    for x in [(0.5, 0.5), (0.55, 0.45), (0.7, 0.55), (0.1, 0.9), (0.68, 0.88), (0.3, 0.3)]:
        (centre,), (new,) = growth.propose(centres, np.array([x]), 0.1)
        added.append(new)
        if new and growth.add_rule(centres[0], widths[0], centre) == 0:
            assert widths[0, :, 0] * np.sqrt(np.log(2)) == pytest.approx([0.25, 0.25])
    assert added == [True, False, True, True, True, False]  # a rule already; then no free slot
    assert centres[0].T.tolist() == [[0.5, 0.5], [0.7, 0.5], [0.1, 0.9], [0.7, 0.9]]
    assert widths[0] * np.sqrt(np.log(2)) == pytest.approx(np.array([[0.4, 0.2, 0.4, 0.2], [0.4] * 4]))
