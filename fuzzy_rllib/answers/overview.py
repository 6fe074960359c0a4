"""A sweep's whole answer, as the sentences and tables that the terminal, the report and MLflow all show."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fuzzy_rllib.analysis.statistics import interquartile_mean, mean_interval
from fuzzy_rllib.answers import wording
from fuzzy_rllib.answers.comparing import Finding, Pairing, findings
from fuzzy_rllib.answers.results import Standing, headline_metrics, standing, standings
from fuzzy_rllib.answers.sufficiency import (
    MarginTest,
    Smallest,
    arrivals,
    margin_tests,
    members,
    smallest_rule_bases,
)
from fuzzy_rllib.answers.tables import PValue, table_of
from fuzzy_rllib.answers.winner import NoWinner, Winner, pick_winner
from fuzzy_rllib.records import Family, Table

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredSweep

_MOST_LISTED_SEEDS = 12
_MOST_SENTENCES = 8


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
            self.headline, self.reason = "No winner.", str(error)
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
        notes = {
            wording.NOT_EQUAL: any(
                one.significant is False and not one.family.margin for one in self.findings
            ),
            wording.NO_WORSE: any(family.margin for family in self.sweep.plan.families),
            wording.ZERO_WIDTH: any(estimate and estimate.zero_width for estimate in estimates),
        }
        return [note for note, applies in notes.items() if applies]


@dataclass(frozen=True)
class FamilyOverview:
    sweep: "StoredSweep"
    family: Family
    findings: list[Finding]

    @cached_property
    def smallest(self) -> list[Smallest]:
        return smallest_rule_bases(self.sweep, self.family)

    @cached_property
    def margin_tests(self) -> list[MarginTest]:
        """Each variant against the baseline; none without a margin."""
        margin = self.family.margin
        return [] if margin is None else margin_tests([finding.pairing for finding in self.findings], margin)

    def margin_sentences(self) -> list[str]:
        """For each condition, who is shown to be no worse than the baseline, and the smallest rule base."""
        sentences = []
        for condition, metric in members(self.family) if self.margin_tests else ():
            tests = [test for test in self.margin_tests if test.pairing.variant.condition == condition]
            shown = [test.pairing.variant.variant.name for test in tests if test.no_worse]
            sentences.append(
                f"No worse than {tests[0].pairing.baseline.variant.name}, within"
                f" {wording.number(self.family.margin)} in {wording.measure(metric, condition)}:"
                f" {', '.join(shown) or 'not shown for any variant'}."
            )
        return sentences + [answer.sentence() for answer in self.smallest]

    @property
    def is_large(self) -> bool:
        """Too many comparisons to read a sentence on each."""
        return len(self.findings) > _MOST_SENTENCES

    def condensed(self) -> list[str]:
        """A large family in a sentence per variant, or in one count if the variants are many too."""
        by_variant: dict[str, list[Finding]] = {}
        for finding in self.findings:
            by_variant.setdefault(finding.pairing.variant.variant.name, []).append(finding)
        if len(by_variant) <= _MOST_SENTENCES:
            return list(map(wording.joint_verdict, by_variant.values()))
        counts = Counter(map(wording.outcome, self.findings))
        outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
        return [f"Of the {len(self.findings)} comparisons in {self.family.name}: {outcomes}."]

    def sentences(self) -> list[str]:
        """The verdict on each comparison; in a large family, only where its table row would mislead."""
        worded = [each for each in self.findings if not self.is_large or wording.needs_words(each)]
        condensed = self.condensed() if self.is_large else []
        return [*condensed, *map(wording.verdict, worded), *self.margin_sentences()]

    def comparison_table(self, detailed: bool = True) -> Table:
        rows = []
        for finding in self.findings:
            pairing = finding.pairing
            row = _names(pairing) | {"verdict": wording.outcome(finding), "Holm p": PValue.of(finding.p_holm)}
            row |= {"p": PValue.of(finding.p)} if detailed else {}
            row |= {"difference": finding.difference, "better/worse/tied": _tally(pairing)}
            row |= {"diverged": pairing.diverged} if self._any_diverged else {}
            rows.append(row | ({"P(improvement)": _improvement(pairing)} if detailed else {}))
        return table_of(rows)

    def further_tables(self) -> list[tuple[str, str, Table]]:
        """The name, title and table of what the family's `margin` and `threshold` ask for."""
        tables, margin, threshold = [], self.family.margin, self.family.threshold
        if margin is not None:
            within = f"within {wording.number(margin)}"
            tests = self.margin_tests
            tables.append(("no-worse", f"No worse than the baseline, {within}", _margin_table(tests)))
            smaller = [test for answer in self.smallest for test in answer.tests]
            if smaller and _pairs(smaller) != _pairs(tests):
                table = _margin_table(smaller)
                tables.append(("smallest", f"Smaller rule bases against the best, {within}", table))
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


def score_title(arms: list[Standing]) -> str:
    metric = arms[0].metric
    return f"Test {metric} ({'higher' if arms[0].variant.metrics[metric] == 'max' else 'lower'} is better)"


def score_table(arms: list[Standing], detailed: bool = True) -> Table:
    """In brief, a few seeds are listed one by one, since a mean hides a collapse."""
    list_seeds = not detailed and all(len(arm.scores) <= _MOST_LISTED_SEEDS for arm in arms)
    rows = []
    for arm in arms:
        scores = sorted(arm.scores.values())
        row: dict[str, Any] = {"variant": arm.variant.name, "condition": arm.condition, "rules": arm.rules}
        row |= {"parameters": arm.parameters} if detailed else {}
        row |= {"seeds": arm.seeds_in_words, "mean": arm.mean}
        row |= {"IQM": interquartile_mean(scores) if scores else None} if detailed else {}
        if list_seeds:
            row["each seed, ascending"] = " ".join(wording.number(score, digits=3) for score in scores)
        else:
            row |= {"lowest": min(scores, default=None), "highest": max(scores, default=None)}
        rows.append(row)
    return table_of(rows)


def _headline(sweep: "StoredSweep", winner: Winner) -> str:
    select, run = sweep.plan.select, winner.run
    arm = standing(sweep, run.variant, select.condition, select.metric)
    rules = "" if run.rules is None else f" ({wording.counted(run.rules, 'rule')})"
    subject = wording.measure(arm.metric, arm.condition)
    score = wording.number(run.score(arm.condition, arm.metric))
    variant = f"the variant's mean over {arm.seeds_in_a_sentence} is {wording.estimate(arm.mean)}"
    if arm.mean and arm.mean.zero_width:
        variant = f"the variant scores that on each of {arm.seeds_in_a_sentence}"
    return f"Winner: {run.variant}, seed {run.seed}{rules}. Its test {subject} is {score}; {variant}."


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


def _pairs(tests: list[MarginTest]) -> set[tuple[str, ...]]:
    return {tuple(_names(test.pairing).values()) for test in tests}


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
