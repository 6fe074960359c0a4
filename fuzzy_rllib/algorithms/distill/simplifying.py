"""Takes out of a rule base what it can do without: rules, conditions, look-alike sets and terms."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from unittest import mock

import torch
from torch import Tensor

from fuzzy_rllib.policies.sets import ANY_LOG_WIDTH, MIN_WIDTH
from fuzzy_rllib.policies.tsk import OUT_OF_REACH, TSK

Edit = Callable[[], None]

MERGER_ALLOWANCE = 10
"""In tolerances. A merged set can still move, so the next fit takes back most of what it costs."""


@torch.no_grad()
def simplify(student: TSK, error: Callable[[], float], tolerance: float) -> None:
    """Make the edits of each kind, cheapest first, until they have added `tolerance` to the error."""
    kinds = {_term_removals: tolerance}
    if student.sets == "gaussian":  # a triangle has a floor, so a rule cannot be put out of reach
        premises = {_rule_removals: 1, _condition_removals: 1, _set_mergers: MERGER_ALLOWANCE}
        kinds = {kind: share * tolerance for kind, share in premises.items()} | kinds
    with mock.patch.object(student, "log_strengths", _Remembered(student.log_strengths)):
        for kind, allowance in kinds.items():
            limit = error() + allowance
            for edit in sorted(kind(student), key=partial(_tried, student, error, -math.inf)):
                _tried(student, error, limit, edit)
            _put_removed_last(student)


class _Remembered:
    """`TSK.log_strengths`, computed anew only for the rules whose sets have changed. An edit changes few."""

    def __init__(self, log_strengths: Callable[[Tensor, Tensor, Tensor], Tensor]) -> None:
        self._compute = log_strengths
        self._x = self._sets = self._strengths = torch.empty(0)

    def __call__(self, x: Tensor, centres: Tensor, widths: Tensor) -> Tensor:
        sets = torch.cat([centres, widths], dim=1)
        if not torch.equal(x, self._x):
            self._strengths = self._compute(x, centres, widths)
        elif len(changed := (sets != self._sets).any(1).nonzero().flatten()):
            self._strengths[:, changed] = self._compute(x, centres[changed], widths[changed])
        self._x, self._sets = x, sets
        return self._strengths


def _tried(student: TSK, error: Callable[[], float], keep_below: float, edit: Edit) -> float:
    before = [(values, values.clone()) for values in student.parameters()]
    edit()
    if not (after := error()) < keep_below:
        for values, earlier in before:
            values.copy_(earlier)
    return after


def _rule_removals(student: TSK) -> Iterator[Edit]:
    def remove(rule: int) -> None:
        if student.rules > 1:
            student.centres[rule], student.log_widths[rule] = OUT_OF_REACH, math.log(MIN_WIDTH)

    return (partial(remove, rule) for rule in range(student.rules))


def _condition_removals(student: TSK) -> Iterator[Edit]:
    def remove(rule: int, column: int) -> None:
        student.centres[rule, column], student.log_widths[rule, column] = 0, ANY_LOG_WIDTH

    return (partial(remove, *place) for place in _conditions(student).nonzero().tolist())


def _set_mergers(student: TSK) -> Iterator[Edit]:
    centres, log_widths = student.centres, student.log_widths

    def merge(column: int, pair: list[int]) -> None:
        # Rules that share either set already go along.
        sets = torch.stack([centres[:, column], log_widths[:, column]], dim=1)
        sharing = (sets[:, None] == sets[pair]).all(-1).any(1)
        for values in (centres, log_widths):
            values[sharing, column] = values[sharing, column].mean()

    for column, conditioned in enumerate(_conditions(student).T):
        for pair in map(list, combinations(conditioned.nonzero().flatten().tolist(), 2)):
            gap, ratio = (values[pair, column].diff().abs() for values in (centres, log_widths))
            if gap < log_widths[pair, column].exp().min() and ratio < math.log(2):
                yield partial(merge, column, pair)


def _term_removals(student: TSK) -> Iterator[Edit]:
    def remove(rule: int, output: int, slope: int) -> None:
        student.consequents[rule, output, 1 + slope] = 0

    return (
        partial(remove, *place) for place in student.consequents[: student.rules, :, 1:].nonzero().tolist()
    )


def _conditions(student: TSK) -> Tensor:
    """Which rule still asks about which input, [rules, inputs]."""
    return (student.centres < OUT_OF_REACH) & (student.log_widths < ANY_LOG_WIDTH)


def _put_removed_last(student: TSK) -> None:
    order = (student.centres[:, 0] >= OUT_OF_REACH).argsort(stable=True)
    for values in (student.centres, student.log_widths, student.consequents):
        values.copy_(values[order])
