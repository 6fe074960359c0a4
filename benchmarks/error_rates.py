"""How often the tests mislead and the intervals miss, by simulation: `python benchmarks/error_rates.py`.

Each simulated sweep has ten seeds, and four variants that are compared with one baseline.
"""

import argparse
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.stats import trim_mean

from fuzzy_rllib.analysis import statistics
from fuzzy_rllib.analysis.statistics import ALPHA, Estimate, Floats

SEEDS, VARIANTS, MARGIN = 10, 4, 25.0
Draw = Callable[[np.random.Generator, tuple[int, ...]], Floats]

SHAPES: dict[str, Draw] = {
    "normal": lambda rng, size: rng.normal(400, 30, size),
    "saturated": lambda rng, size: np.minimum(500, rng.normal(530, 35, size)),
    "two humps": lambda rng, size: np.where(rng.random(size) < 0.3, rng.normal(150, 30, size), 500.0),
    "rare collapse": lambda rng, size: rng.normal(480, 5, size) - 400 * (rng.random(size) < 0.1),
}


def any_significant(baseline: Floats, variants: Floats) -> bool:
    return min(statistics.holm([statistics.wilcoxon(each - baseline) for each in variants])) <= ALPHA


def any_no_worse(baseline: Floats, variants: Floats) -> bool:
    return any(shown for _, shown in statistics.no_worse(list(variants - baseline), MARGIN))


def covers(estimate: Estimate, truth: float) -> bool:
    return estimate.low is not None and estimate.high is not None and estimate.low <= truth <= estimate.high


@cache
def true_mean_and_iqm(shape: str) -> tuple[float, float]:
    population = SHAPES[shape](np.random.default_rng(1), (2_000_000,))
    return float(population.mean()), float(trim_mean(population, 0.25))


def alike_arms(shape: str, rng: np.random.Generator) -> dict[str, bool]:
    """One sweep whose arms all follow one distribution."""
    scores = SHAPES[shape](rng, (1 + VARIANTS, SEEDS))
    baseline, variants = scores[0], scores[1:]
    mean, iqm = true_mean_and_iqm(shape)
    interval = statistics.mean_interval(baseline)
    return {
        "false difference": any_significant(baseline, variants),
        'false "no worse"': any_no_worse(baseline, variants - MARGIN),
        "difference covered": covers(statistics.mean_interval(variants[0] - baseline), 0),
        "mean covered": covers(interval, mean),
        "mean of zero width": interval.zero_width,
        "IQM covered": covers(statistics.interquartile_mean(baseline), iqm),
        "P(improvement) covered": covers(statistics.probability_of_improvement(variants[0], baseline), 0.5),
    }


def unlike_arms(rng: np.random.Generator) -> dict[str, bool]:
    """One comparison with equal means, in which only the variant collapses on one seed in ten."""
    variant, baseline = SHAPES["rare collapse"](rng, (1, SEEDS)), rng.normal(440, 5, SEEDS)
    return {
        "significant": any_significant(baseline, variant),
        '"no worse", with the mean worse by the margin': any_no_worse(baseline, variant - MARGIN),
        "difference covered": covers(statistics.mean_interval(variant[0] - baseline), 0),
    }


def rates(outcomes: list[dict[str, bool]]) -> dict[str, str]:
    return {name: f"{np.mean([outcome[name] for outcome in outcomes]):.1%}" for name in outcomes[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=10_000, help="how many to simulate for each shape")
    sweeps, rng = parser.parse_args().sweeps, np.random.default_rng(0)

    columns = {shape: rates([alike_arms(shape, rng) for _ in range(sweeps)]) for shape in SHAPES}
    print(f"| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in columns["normal"]:
        print(f"| {name} | {' | '.join(column[name] for column in columns.values())} |")
    print("\nEqual means, but only the variant collapses:")
    for name, rate in rates([unlike_arms(rng) for _ in range(sweeps)]).items():
        print(f"  {name}: {rate}")


if __name__ == "__main__":
    main()
