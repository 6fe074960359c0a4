"""What a sweep's tests can detect, and what would make their answers misleading."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from fuzzy_rllib.analysis.statistics import ALPHA
from fuzzy_rllib.records import Family, Variant
from fuzzy_rllib.sweep.problems import listed


def seeds_needed(comparisons: int) -> int:
    """With n seeds the smallest two-sided p is 2 / 2^n, and Holm multiplies it by the family's size."""
    return math.ceil(math.log2(2 * comparisons / ALPHA))


def warnings_about(variants: Sequence[Variant], families: Sequence[Family]) -> list[str]:
    by_name = {variant.name: variant for variant in variants}
    warnings = [warning for family in families for warning in _family_warnings(family, by_name)]
    for variant in variants:
        if search := variant.search:
            settings = math.prod(dimension.size for dimension in search.space.values())
            if search.trials > settings:
                warnings.append(
                    f"The search of `{variant.name}` has {search.trials:,} trials for at most "
                    f"{settings:,} settings, so some will only repeat others. Lower `trials`."
                )
    return warnings


def _family_warnings(family: Family, variants: dict[str, Variant]) -> Iterator[str]:
    baseline = variants[family.comparisons[0].baseline]
    others = [variants[name] for name in dict.fromkeys(c.variant for c in family.comparisons)]
    baseline_runs = {run.seed: run.evaluation_identity for run in baseline.runs}
    paired = {variant.name: sum(run.seed in baseline_runs for run in variant.runs) for variant in others}
    about, size = f"Family `{family.name}`", len(family.comparisons)

    if (seeds := min(paired.values())) < family.seeds_needed:
        yield (
            f"{about} cannot reach significance with {seeds} seed{'s' * (seeds != 1)}: the smallest "
            f"Holm-corrected p over its {size:,} comparison{'s' * (size != 1)} is "
            f"{min(1, 2 * size / 2**seeds):.3g}. It needs {family.seeds_needed} seeds or more."
        )
    if partly := [v.name for v in others if paired[v.name] < max(len(v.runs), len(baseline.runs))]:
        yield f"{about} uses only the seeds that `{baseline.name}` shares with {listed(partly)}."
    if twins := [
        v.name for v in others if baseline_runs.get(v.runs[0].seed) == v.runs[0].evaluation_identity
    ]:
        yield f"{about}: {listed(twins)} and `{baseline.name}` have the same settings, so they cannot differ."
    elsewhere = (
        comparison.variant
        for comparison in family.comparisons
        if _test(variants[comparison.variant], comparison.condition) != _test(baseline, comparison.condition)
    )
    if names := list(dict.fromkeys(elsewhere)):
        yield (
            f"{about}: {listed(names)} and `{baseline.name}` are not tested on the same episodes. "
            "To test them alike, set the keywords that differ in `evaluation.conditions`."
        )


def _test(variant: Variant, condition: str) -> tuple[Any, ...]:
    """All that decides which episodes a variant meets under a condition."""
    env, evaluation = variant.settings["env"], variant.settings["evaluation"]
    keywords = env["kwargs"] | evaluation["conditions"][condition]
    return env["id"], keywords, env["evaluation_step_limit"], evaluation["episodes"]
