"""Which checkpoint to deploy. Only validation scores decide, so the winner's test score is not flattered."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fuzzy_rllib.answers.results import sign_of
from fuzzy_rllib.answers.wording import counted, measure, number
from fuzzy_rllib.records import Variant

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredRun, StoredSweep


class NoWinner(Exception):
    """No run that may win has a finite validation score. Commands exit with status 1."""


@dataclass(frozen=True)
class Winner:
    run: "StoredRun"
    variant: Variant
    reason: str


@dataclass(frozen=True)
class Contender:
    """A variant, with its validation scores on one condition and metric."""

    variant: Variant
    condition: str
    metric: str
    runs: list["StoredRun"]
    """Those with a finite score."""

    @classmethod
    def of(cls, sweep: "StoredSweep", name: str, condition: str, metric: str) -> "Contender":
        runs = [run for run in sweep.runs(name) if math.isfinite(run.validation_score(condition, metric))]
        return cls(sweep.variant(name), condition, metric, runs)

    @property
    def missing(self) -> int:
        return len(self.variant.runs) - len(self.runs)

    @property
    def mean(self) -> float:
        return math.fsum(self.score(run) for run in self.runs) / len(self.runs)

    def score(self, run: "StoredRun") -> float:
        return run.validation_score(self.condition, self.metric)

    def rank(self) -> tuple[bool, float, float]:
        """Lowest is best. A mean over survivors flatters, so a variant with a missing seed comes last."""
        return self.missing > 0, -self._sign * self.mean, sum(map(_rules, self.runs)) / len(self.runs)

    def best_run(self) -> "StoredRun":
        return min(self.runs, key=lambda run: (-self._sign * self.score(run), _rules(run), run.seed))

    @property
    def _sign(self) -> int:
        return sign_of(self.variant.metrics[self.metric])


def pick_winner(sweep: "StoredSweep", variant: str | None = None, seed: int | None = None) -> Winner:
    """The variant with the best mean validation score, then its best seed; either can be named instead.

    Ties go to fewer rules, then to the earlier variant or the lower seed.
    """
    if variant is None:
        contender, why_variant = _best_variant(sweep)
    else:
        contender, why_variant = _named_variant(sweep, variant), f"{variant} was asked for."

    if seed is not None:
        run, why_seed = sweep.run(contender.variant.name, seed), f"Seed {seed} was asked for."
        if not run.scored:
            raise NoWinner(f"{run.variant}, seed {seed}, has no scores. Its status: {_status(run)}.")
    elif contender.runs:
        run = contender.best_run()
        tied = sum(contender.score(other) == contender.score(run) for other in contender.runs) - 1
        why_seed = f"Seed {run.seed} is its best, at {number(contender.score(run))}"
        why_seed += (
            f", and ties with {tied} more; ties go to fewer rules, then the lower seed." if tied else "."
        )
    else:
        raise _no_winner(sweep, [contender.variant.name])
    diverged = " That run diverged: this is its last finite checkpoint." if run.status == "diverged" else ""
    return Winner(run, contender.variant, f"{why_variant} {why_seed}{diverged}")


def _best_variant(sweep: "StoredSweep") -> tuple[Contender, str]:
    select = sweep.plan.select
    contenders = [Contender.of(sweep, name, select.condition, select.metric) for name in select.variants]
    scored = sorted((each for each in contenders if each.runs), key=Contender.rank)
    if not scored:
        raise _no_winner(sweep, select.variants)
    best = scored[0]
    score = f"mean validation {measure(select.metric, select.condition)}"
    over = f"{number(best.mean)} over {counted(len(best.runs), 'seed')}"
    if len(contenders) == 1:
        reason = f"{best.variant.name} is the only variant that may win ({score} {over})."
    else:
        reason = f"{best.variant.name} has the best {score} ({over}) of the {len(contenders)} that may win."
    if tied := sum(other.rank()[:2] == best.rank()[:2] for other in scored[1:]):
        reason += f" It ties with {tied} more; ties go to fewer rules, then to the earlier variant."
    if best.missing:
        reason += f" It lacks a finite score on {counted(best.missing, 'seed')}, and no rival is complete."
    elif passed_over := [each.variant.name for each in contenders if each.missing]:
        reason += f" Passed over, since a seed has no finite score: {_some(passed_over)}."
    return best, reason


def _named_variant(sweep: "StoredSweep", name: str) -> Contender:
    """A variant outside `select` may have other conditions and metrics than those that `select` names."""
    variant, select = sweep.variant(name), sweep.plan.select
    condition = select.condition if select.condition in variant.conditions else variant.conditions[0]
    return Contender.of(
        sweep, name, condition, select.metric if select.metric in variant.metrics else "return"
    )


def _no_winner(sweep: "StoredSweep", names: list[str]) -> NoWinner:
    first = sweep.runs(names[0])[0]
    return NoWinner(
        f"No run of {_some(names)} has a finite validation score."
        f" The status of seed {first.seed}: {_status(first)}."
    )


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _status(run: "StoredRun") -> str:
    return f"{run.status} ({run.reason})" if run.reason else run.status


def _rules(run: "StoredRun") -> float:
    return math.inf if run.rules is None else run.rules
