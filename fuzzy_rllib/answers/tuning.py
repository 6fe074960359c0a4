"""How much of a search's winning score was luck: the same setting, retrained on seeds that it never met."""

import json
from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import TYPE_CHECKING, Any

from fuzzy_rllib.analysis.statistics import Estimate, mean_interval
from fuzzy_rllib.answers.results import sign_of, standing
from fuzzy_rllib.answers.tables import table_of
from fuzzy_rllib.records import Table
from fuzzy_rllib.search.records import Search

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredSweep


def search_table(sweep: "StoredSweep") -> Table:
    """A row per search; empty without one. A positive drop means that retraining did worse."""
    return table_of(_row(sweep, each.name, each.search) for each in sweep.plan.variants if each.search)


def search_notes(sweep: "StoredSweep") -> list[str]:
    """Where a drop does not compare like with like."""
    return [
        f"The trials of {each.name} ran with other settings than its winner, so its drop also holds their"
        " effect: longer training can hide how much the tuning score flatters."
        for each in sweep.plan.variants
        if each.search and each.search.while_tuning
    ]


def _row(sweep: "StoredSweep", variant: str, search: Search) -> dict[str, Any]:
    counts = Counter(trial.status for trial in sweep.search_trials(search))
    arm = standing(sweep, variant, search.condition, search.metric)
    tuned = search.winner.score if search.winner else None
    row: dict[str, Any] = {
        "variant": variant,
        "trials": ", ".join(f"{count} {status}" for status, count in sorted(counts.items())) or "none",
        "tuning score": tuned,
        "test score": arm.mean,
        "seeds": arm.seeds_in_words,
    }
    retrained = arm.mean
    if search.score == "curve":  # the mean of a curve can only be set against another
        retrained = row["retrained curve"] = _curve_score(sweep, variant, search.metric)
    row["drop"] = None
    if tuned is not None and retrained and not arm.absent:
        row["drop"] = sign_of(search.direction) * (tuned - retrained.value)
    row["winner"] = _as_settings(search.winner.values) if search.winner else None
    if search.while_tuning:
        row["only while tuning"] = _as_settings(dict(_dotted(search.while_tuning)))
    return row


def _curve_score(sweep: "StoredSweep", variant: str, metric: str) -> Estimate | None:
    key = f"validation/{metric}"
    curves = (
        [point.values[key] for point in curve if key in point.values]
        for curve in sweep.curves(variant).values()
    )
    means = [fmean(curve) for curve in curves if curve]
    return mean_interval(means) if means else None


def _dotted(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _as_settings(values: dict[str, Any]) -> str:
    return ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items())
