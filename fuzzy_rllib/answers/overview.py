"""A sweep's whole answer, as the sentences and tables that the terminal, the report and MLflow all show."""

import json
import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fuzzy_rllib.analysis.statistics import interquartile_mean, mean_interval
from fuzzy_rllib.answers import wording
from fuzzy_rllib.answers.comparing import Finding, Pairing, findings
from fuzzy_rllib.answers.results import Standing, headline_metrics, sign_of, standing, standings
from fuzzy_rllib.answers.sufficiency import MarginTest, Smallest, arrivals, margin_tests, smallest_rule_bases
from fuzzy_rllib.answers.tables import PValue, table_of
from fuzzy_rllib.answers.winner import NoWinner, Winner, pick_winner
from fuzzy_rllib.records import Family, Table

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredSweep


class Overview:
    def __init__(self, sweep: "StoredSweep") -> None:
        self.sweep = sweep
        self.findings = findings(sweep)
        self.standings = {metric: standings(sweep, metric) for metric in headline_metrics(sweep)}
        self.families = [
            FamilyOverview(sweep, family, [finding for finding in self.findings if finding.family is family])
            for family in sweep.plan.families
        ]
        self.winner: Winner | None = None
        try:
            self.winner = pick_winner(sweep)
        except NoWinner as error:
            self.headline, self.reason = "No winner.", str(error).removeprefix("There is no winner: ")
        else:
            self.headline, self.reason = _headline(sweep, self.winner), self.winner.reason

    @cached_property
    def trouble(self) -> str | None:
        """Which runs did not simply finish."""
        counts = Counter(run.status for run in self.sweep.runs())
        total = wording.counted(counts.total(), "run")
        others = [f"{count} {status}" for status, count in counts.items() if status != "finished"]
        if not others:
            return None
        scored = " A diverged run is scored on its last finite checkpoint." if counts["diverged"] else ""
        return f"Of {total}: {', '.join(others)}.{scored}"

    def sentences(self) -> list[str]:
        trouble = [self.trouble] if self.trouble else []
        return [self.headline, *trouble, *(line for family in self.families for line in family.sentences())]

    def footnotes(self) -> list[str]:
        estimates = [arm.mean for arms in self.standings.values() for arm in arms]
        estimates += [finding.difference for finding in self.findings]
        open_question = any(each.significant is False and not each.family.margin for each in self.findings)
        notes = [wording.NOT_EQUAL] if open_question else []
        return notes + ([wording.ZERO_WIDTH] if any(each and each.zero_width for each in estimates) else [])


@dataclass(frozen=True)
class FamilyOverview:
    sweep: "StoredSweep"
    family: Family
    findings: list[Finding]

    @cached_property
    def smallest(self) -> list[Smallest]:
        return smallest_rule_bases(self.sweep, self.family)

    @property
    def is_large(self) -> bool:
        """Too many comparisons to read a sentence on each."""
        return len(self.findings) > 8

    def count_sentence(self) -> str:
        counts = Counter(map(wording.outcome, self.findings))
        outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
        return f"Of the {len(self.findings)} comparisons in {self.family.name}: {outcomes}."

    def sentences(self) -> list[str]:
        """The verdict on each comparison; in a large family, a count, and those that a table would misstate."""
        worded = [each for each in self.findings if not self.is_large or wording.needs_words(each)]
        count = [self.count_sentence()] if self.is_large else []
        return [*count, *map(wording.verdict, worded), *(answer.sentence() for answer in self.smallest)]

    def comparison_table(self, detailed: bool = True) -> Table:
        return table_of(
            _names(finding.pairing)
            | {"difference": finding.difference, "seeds better/worse/tied": _tally(finding.pairing)}
            | ({"diverged": finding.pairing.diverged} if detailed or self._any_diverged else {})
            | (
                {"P(improvement)": _improvement(finding.pairing), "p": PValue.of(finding.p)}
                if detailed
                else {}
            )
            | {"Holm p": PValue.of(finding.p_holm), "verdict": wording.outcome(finding)}
            for finding in self.findings
        )

    def further_tables(self) -> list[tuple[str, str, Table]]:
        """The name, title and table of what the family's `margin` and `threshold` ask for."""
        tables, margin, threshold = [], self.family.margin, self.family.threshold
        if margin is not None:
            within = f"within {wording.number(margin)}"
            tests = margin_tests([finding.pairing for finding in self.findings], margin)
            tables.append(("no-worse", f"No worse than the baseline, {within}", _margin_table(tests)))
            if tests := [test for answer in self.smallest for test in answer.tests]:
                tables.append(
                    ("smallest", f"Smaller rule bases against the best, {within}", _margin_table(tests))
                )
        if reached := arrivals(self.sweep, self.family):
            title = f"Time to a validation {self.family.comparisons[0].metric} of {wording.number(threshold)}"
            rows = (
                {
                    "variant": arrival.variant,
                    "seeds that reached it": f"{arrival.reached} of {len(arrival.env_steps)}",
                    "median steps": _or_never(arrival.median_env_steps),
                    "slowest steps": _or_never(max(arrival.env_steps)),
                    "median updates": _or_never(arrival.median_updates),
                    "slowest updates": _or_never(max(arrival.updates)),
                }
                for arrival in reached
            )
            tables.append(("threshold", title, table_of(rows)))
        return tables

    @cached_property
    def _any_diverged(self) -> bool:
        return any(finding.pairing.diverged for finding in self.findings)


def score_table(arms: list[Standing], detailed: bool = True) -> Table:
    rows = []
    for arm in arms:
        scores = list(arm.scores.values())
        row = {"variant": arm.variant.name, "condition": arm.condition, "rules": arm.rules}
        row |= {"parameters": arm.parameters, "seeds": arm.seeds_in_words, "mean": arm.mean}
        if detailed:
            row |= {"IQM": interquartile_mean(scores) if scores else None}
        rows.append(row | {"lowest": min(scores, default=None), "highest": max(scores, default=None)})
    return table_of(rows)


def search_table(sweep: "StoredSweep") -> Table:
    """Each search's winner, and how much of its tuning score was luck. Empty without a search."""
    rows = []
    for variant in sweep.plan.variants:
        if search := variant.search:
            counts = Counter(trial.status for trial in sweep.search_trials(search))
            arm = standing(sweep, variant.name, search.condition, search.metric)
            tuned = search.winner.score if search.winner else None
            drop = None
            if tuned is not None and arm.mean and not arm.absent:
                drop = sign_of(search.direction) * (tuned - arm.mean.value)
            rows.append(
                {
                    "variant": variant.name,
                    "trials": ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
                    or "none",
                    "tuning score": tuned,
                    "test score": arm.mean,
                    "drop": drop,
                    "winner": _as_settings(search.winner.values) if search.winner else None,
                }
            )
    return table_of(rows)


def _as_settings(values: dict[str, Any]) -> str:
    return ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items())


def _headline(sweep: "StoredSweep", winner: Winner) -> str:
    select, run = sweep.plan.select, winner.run
    arm = standing(sweep, run.variant, select.condition, select.metric)
    rules = "" if run.rules is None else f" ({wording.counted(run.rules, 'rule')})"
    return (
        f"Winner: {run.variant}, seed {run.seed}{rules}, with a test {wording.measure(arm.metric, arm.condition)}"
        f" of {wording.number(run.score(arm.condition, arm.metric))}. The variant's mean is"
        f" {wording.estimate(arm.mean)}; seeds: {arm.seeds_in_words}."
    )


def _margin_table(tests: list[MarginTest]) -> Table:
    return table_of(
        _names(test.pairing)
        | {
            "rules": test.pairing.variant.rules,
            "difference": mean_interval(test.pairing.differences) if test.pairing.complete else None,
            "diverged": test.pairing.diverged,
            "Holm p": PValue.of(test.p_holm),
            "verdict": "no worse"
            if test.no_worse
            else "not shown"
            if test.pairing.complete
            else "incomplete",
        }
        for test in tests
    )


def _names(pairing: Pairing) -> dict[str, Any]:
    arm, baseline = pairing.variant, pairing.baseline.variant.name
    return {
        "variant": arm.variant.name,
        "baseline": baseline,
        "condition": arm.condition,
        "metric": arm.metric,
    }


def _tally(pairing: Pairing) -> str | None:
    return " / ".join(map(str, wording.tally(pairing))) if pairing.complete else None


def _improvement(pairing: Pairing) -> Any:
    return pairing.probability_of_improvement() if pairing.complete else None


def _or_never(count: float) -> float | str:
    return count if math.isfinite(count) else "not reached"
