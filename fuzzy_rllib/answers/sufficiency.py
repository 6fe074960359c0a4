"""What is enough: variants no worse than a baseline, the smallest such rule base, and time to a threshold."""

import math
from dataclasses import dataclass
from statistics import median
from typing import TYPE_CHECKING

from fuzzy_rllib.analysis.statistics import no_worse
from fuzzy_rllib.answers.comparing import Pairing
from fuzzy_rllib.answers.results import Standing, sign_of, standing
from fuzzy_rllib.answers.winner import Contender
from fuzzy_rllib.answers.wording import measure, number, p_value
from fuzzy_rllib.records import Family

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredSweep


@dataclass(frozen=True)
class MarginTest:
    pairing: Pairing
    p_holm: float | None
    """None while the pairing is incomplete."""
    no_worse: bool


def margin_tests(pairings: list[Pairing], margin: float) -> list[MarginTest]:
    """Non-inferiority of each variant to its baseline, with one Holm correction over all of them."""
    tested = no_worse([pairing.advantages if pairing.complete else None for pairing in pairings], margin)
    return [
        MarginTest(pairing, p if pairing.complete else None, shown)
        for pairing, (p, shown) in zip(pairings, tested, strict=True)
    ]


@dataclass(frozen=True)
class Smallest:
    """The rule bases of a family against its best member. Validation picks it, so its test score is fair."""

    best: Standing
    margin: float
    tests: list[MarginTest]
    """One for each rule base that is smaller than the best, smallest first."""

    @property
    def sufficient(self) -> MarginTest | None:
        return next((test for test in self.tests if test.no_worse), None)

    def sentence(self) -> str:
        best, subject = self.best.variant.name, measure(self.best.metric, self.best.condition)
        claim = f"no worse than the best variant, {best}, within {number(self.margin)} in {subject}"
        if test := self.sufficient:
            arm = test.pairing.variant
            rules = f"{number(arm.rules)} rule" + ("" if arm.rules == 1 else "s")
            return (
                f"The smallest rule base shown to be {claim} is {arm.variant.name}"
                f" ({rules}; Holm p = {p_value(test.p_holm)})."
            )
        if not self.tests:
            return f"{best} is the smallest rule base here, and validation ranks none above it in {subject}."
        return f"No {'smaller ' if self.best.rules else ''}rule base is shown to be {claim}."


def smallest_rule_bases(sweep: "StoredSweep", family: Family) -> list[Smallest]:
    """One answer per condition, for a family with a margin and a rule base."""
    if family.margin is None:
        return []
    answers = []
    for (condition, metric), names in members(family).items():
        arms = {name: standing(sweep, name, condition, metric) for name in names}
        contenders = [each for name in names if (each := Contender.of(sweep, name, condition, metric)).runs]
        if contenders and any(arm.rules for arm in arms.values()):
            best = arms[min(contenders, key=Contender.rank).variant.name]
            smaller = [arm for arm in arms.values() if arm.rules and arm.rules < (best.rules or math.inf)]
            pairings = [Pairing(arm, best) for arm in sorted(smaller, key=lambda arm: arm.rules or 0)]
            answers.append(Smallest(best, family.margin, margin_tests(pairings, family.margin)))
    return answers


@dataclass(frozen=True)
class Arrival:
    """When each seed's validation score first met a threshold. One that never did counts as infinity."""

    variant: str
    env_steps: list[float]
    updates: list[float]

    @property
    def reached(self) -> int:
        return sum(map(math.isfinite, self.env_steps))

    @property
    def median_env_steps(self) -> float:
        return median(self.env_steps)

    @property
    def median_updates(self) -> float:
        return median(self.updates)


def arrivals(sweep: "StoredSweep", family: Family) -> list[Arrival]:
    """For each member that has learning curves, in a family with a threshold."""
    if family.threshold is None:
        return []
    metric = family.comparisons[0].metric
    key, found = f"validation/{metric}", []
    for name in dict.fromkeys(name for names in members(family).values() for name in names):
        sign = sign_of(sweep.variant(name).metrics[metric])
        curves = [[point for point in curve if key in point.values] for curve in sweep.curves(name).values()]
        firsts = [
            next((point for point in curve if sign * point.values[key] >= sign * family.threshold), None)
            for curve in curves
        ]
        if any(curves):
            steps = [point.env_steps if point else math.inf for point in firsts]
            found.append(Arrival(name, steps, [point.updates if point else math.inf for point in firsts]))
    return found


def members(family: Family) -> dict[tuple[str, str], list[str]]:
    """(condition, metric) -> the variants compared on it, the baseline first."""
    names: dict[tuple[str, str], dict[str, None]] = {}
    for each in family.comparisons:
        names.setdefault((each.condition, each.metric), {}).update({each.baseline: None, each.variant: None})
    return {subject: list(group) for subject, group in names.items()}
