import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from fuzzy_rllib.analysis import statistics
from fuzzy_rllib.analysis.statistics import Estimate

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
tied_differences = st.lists(st.integers(-4, 4), min_size=1, max_size=10).filter(any)


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
@pytest.mark.parametrize("count", [1, 2, 6, 10, 25, 50])
def test_wilcoxon_is_scipys_exact_test_without_ties(count, alternative):
    differences = np.random.default_rng(count).normal(0.4, 1, count)
    expected = stats.wilcoxon(differences, alternative=alternative, method="exact").pvalue
    assert statistics.wilcoxon(differences, alternative) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
@pytest.mark.parametrize(
    "differences", [[0, 0, 3, 3, -3, 5, 7, 7], [1, 1, 1, 1, 1, 1], [0, 0, 0, -2], [2, -2, 2, -2, 0.5]]
)
def test_wilcoxon_is_scipys_permutation_test_with_ties_and_zeros(differences, alternative):
    expected = stats.wilcoxon(differences, alternative=alternative, method=stats.PermutationMethod()).pvalue
    assert statistics.wilcoxon(differences, alternative) == pytest.approx(expected, rel=1e-9)


@quick
@given(tied_differences)
def test_wilcoxon_counts_every_assignment_of_signs(differences):
    nonzero = np.array([each for each in differences if each])
    ranks = stats.rankdata(abs(nonzero))
    sums = np.array(list(itertools.product([-1, 1], repeat=len(ranks)))) @ ranks
    assert statistics.wilcoxon(differences) == pytest.approx(
        np.mean(abs(sums) >= abs(np.sign(nonzero) @ ranks))
    )


def test_wilcoxon_on_many_seeds_is_scipys_normal_approximation():
    differences = np.random.default_rng(0).integers(-20, 23, 2000)
    expected = stats.wilcoxon(differences, method="asymptotic").pvalue
    assert statistics.wilcoxon(differences) == pytest.approx(expected, rel=1e-9)


def test_equal_scores_give_p_of_one_and_an_interval_of_zero_width():
    assert statistics.wilcoxon([0.0] * 10) == 1
    assert statistics.mean_interval([0.1] * 7) == Estimate(0.1, 0.1, 0.1)
    assert statistics.mean_interval([0.1] * 7).zero_width
    assert statistics.interquartile_mean([500] * 10).zero_width
    assert statistics.probability_of_improvement([500] * 10, [500] * 10) == Estimate(0.5, 0.5, 0.5)


def test_one_seed_gives_no_interval():
    assert statistics.mean_interval([3.0]) == statistics.interquartile_mean([3.0]) == Estimate(3.0)
    assert not Estimate(3.0).zero_width


def test_ranks_and_mean_can_lean_different_ways():
    differences = [1] * 19 + [-100]
    assert statistics.shift_sign(differences) == 1
    assert statistics.mean_interval(differences).value < 0


@pytest.mark.parametrize("p_values", [[0.01, 0.04, 0.03, 0.005], [1.0, 1.0], [0.02, 0.02, 0.5, 0.02], [0.3]])
def test_holm_is_statsmodels(p_values):
    assert statistics.holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize("count", [2, 10, 200])
def test_mean_interval_is_scipys(count):
    values = np.random.default_rng(count).normal(1e3, 5, count)
    found = statistics.mean_interval(values)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(), rel=1e-12
    )


@pytest.mark.parametrize("count", [3, 10, 17])
def test_interquartile_mean_is_scipys_trimmed_mean_and_bootstrap(count):
    values = np.random.default_rng(count).normal(0, 1, count)
    expected = stats.bootstrap(
        (values,), lambda sample, axis: stats.trim_mean(sample, 0.25, axis), method="percentile", rng=1
    ).confidence_interval
    found = statistics.interquartile_mean(values)
    assert found.value == pytest.approx(stats.trim_mean(values, 0.25))
    assert (found.low, found.high) == pytest.approx(expected, abs=0.06)


def test_probability_of_improvement_is_mann_whitneys_u_with_a_paired_bootstrap():
    variant, baseline = np.random.default_rng(0).integers(0, 8, (2, 20)) + np.array([[1], [0]])

    def share(ours, theirs, axis=-1):
        return stats.mannwhitneyu(ours, theirs, axis=axis, method="asymptotic").statistic / 400

    expected = stats.bootstrap((variant, baseline), share, paired=True, method="percentile", rng=1)
    found = statistics.probability_of_improvement(variant, baseline)
    assert found.value == pytest.approx(share(variant, baseline))
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval, abs=0.02)


def test_no_worse_needs_the_ranks_and_the_mean_within_the_margin():
    equal, short_by_the_margin, collapsing = [0.0] * 20, [-5.0] * 20, [0.0] * 19 + [-400.0]
    found = statistics.no_worse([equal, short_by_the_margin, collapsing, None], margin=5)
    assert [shown for _, shown in found] == [True, False, False, False]
    assert found[0][0] == pytest.approx(4 / 2**20)  # the missing member still counts in Holm's correction
    assert found[2][0] < 0.025  # the ranks alone would have passed it
