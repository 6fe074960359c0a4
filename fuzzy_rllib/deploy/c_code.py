"""A `RuleSystem` as C99: tables of sets and rules, and a few short functions that read them."""

from itertools import accumulate
from typing import Any

from fuzzy_rllib.deploy.manifest import Manifest
from fuzzy_rllib.deploy.rule_system import MIN_MEMBERSHIP, TIE_BREAK, FuzzySet, RuleSystem
from fuzzy_rllib.deploy.templating import render
from fuzzy_rllib.deploy.wording import choice_names, notes, rule_texts, with_unit
from fuzzy_rllib.envs.task import DiscreteActions


def c_files(manifest: Manifest, system: RuleSystem) -> dict[str, str]:
    """`policy.c` and `policy.h`."""
    sets: list[tuple[str, FuzzySet]] = []
    rules = []
    texts = iter(rule_texts(system))
    for group in system.groups:
        first_rows = list(accumulate((len(variable.sets) for variable in group.variables), initial=len(sets)))
        sets += [(variable.name, each) for variable in group.variables for each in variable.sets]
        for rule in group.rules:
            rows = [first + index for first, index in zip(first_rows, rule.premise, strict=False)]
            rules.append((next(texts), rows, rule.consequent))

    actions = system.actions
    values: dict[str, Any] = {
        "system": system,
        "title": str(manifest.provenance),
        "notes": notes(system),
        "inputs": _inputs(manifest),
        "sets": sets,
        "rules": rules,
        "rule_bounds": list(accumulate((len(group.rules) for group in system.groups), initial=0)),
        "index_type": "uint16_t" if len(sets) <= 2**16 else "uint32_t",
        "min_membership": MIN_MEMBERSHIP,
        "tie_break": TIE_BREAK,
        "discrete": isinstance(actions, DiscreteActions),
    }
    if isinstance(actions, DiscreteActions):
        values["choices"] = choice_names(actions)
    else:
        values["bounds"] = list(zip(actions.low, actions.high, strict=True))
    return {name: render(name, **values) for name in ("policy.c", "policy.h")}


def _inputs(manifest: Manifest) -> list[str]:
    inputs, covered = manifest.spaces.inputs, manifest.covered
    if covered is None:
        return [f"{entry.name}, in {entry.unit}" if entry.unit else entry.name for entry in inputs]
    return [
        f"{entry.name}; training covered {with_unit(low, '')} to {with_unit(high, entry.unit)}"
        for entry, low, high in zip(inputs, covered.low, covered.high, strict=True)
    ]
