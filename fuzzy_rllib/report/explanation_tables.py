"""An explanation in tables and sentences, the same for the terminal and for the page."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from fuzzy_rllib.answers.tables import table_of
from fuzzy_rllib.answers.wording import counted, measure, number
from fuzzy_rllib.deploy import anatomy
from fuzzy_rllib.deploy.decisions import Decision
from fuzzy_rllib.deploy.explaining import Explanation
from fuzzy_rllib.deploy.manifest import Manifest
from fuzzy_rllib.deploy.wording import rule_texts, with_unit
from fuzzy_rllib.records import Table


class Part(NamedTuple):
    topic: Literal["decision", "shares", "inputs", "episode", "firing", "worth", "coverage"]
    title: str
    sentences: list[str]
    table: Table | None = None


def parts(manifest: Manifest, explanation: Explanation, rows: int) -> Iterator[Part]:
    """Tables of rules are cut at this many rows."""
    if len(explanation.decisions) == 1:
        yield from _decision(manifest, explanation, rows)
    elif explanation.decisions:
        yield from _steps(manifest, explanation, rows)
    elif explanation.uncovered:
        yield _worths(manifest, explanation, rows)
        yield _coverage(explanation, explanation.uncovered)


def views(explanation: Explanation, decision: Decision) -> dict[str, np.ndarray]:
    """The outputs that decided, and each margin between two scores, by name, as weights on all outputs."""
    each, names = np.eye(len(explanation.outputs)), explanation.outputs
    if not decision.margins:
        return dict(zip(names, each, strict=True))
    found: dict[str, np.ndarray] = {}
    for index, margin in enumerate(decision.margins):
        found |= {names[place]: each[place] for place in margin.outputs}
        if len(margin.outputs) == 2:
            best, second = margin.outputs
            found["margin" if len(decision.margins) == 1 else f"margin {index}"] = each[best] - each[second]
    return found


def deciding(explanation: Explanation, decision: Decision) -> dict[str, np.ndarray]:
    """Of `views`, the margins if there are any."""
    found = views(explanation, decision)
    return {name: weights for name, weights in found.items() if weights.min() < 0} or found


def influences(explanation: Explanation) -> dict[str, np.ndarray]:
    """Each input's Shapley value for what decided each step, [steps, inputs]."""
    steps = [
        {name: np.array(each.shapley) @ weights for name, weights in deciding(explanation, each).items()}
        for each in explanation.decisions
    ]
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}


def firing_by_rule(explanation: Explanation) -> dict[int, np.ndarray]:
    """Each rule's firing at each step, the most used first."""
    firing: dict[int, np.ndarray] = {}
    for step, decision in enumerate(explanation.decisions):
        for rule in decision.rules:
            if rule.number is not None:
                firing.setdefault(rule.number, np.zeros(len(explanation.decisions)))[step] = rule.firing
    return dict(sorted(firing.items(), key=lambda pair: -pair[1].sum()))


def by_worth(explanation: Explanation) -> list[anatomy.RuleWorth]:
    """The rules whose absence changes the score most, for better or worse, come first."""
    changes = {each.number: np.nan_to_num(abs(each.loss or 0), nan=np.inf) for each in explanation.worths}
    return sorted(explanation.worths, key=lambda each: (-changes[each.number], -each.mean_firing))


def _premises(manifest: Manifest) -> dict[int, str]:
    texts = rule_texts(manifest.rules, centres=False) if manifest.rules else []
    return {text.number: " AND ".join(text.conditions) or "always" for text in texts}


def _action(manifest: Manifest, decision: Decision) -> str:
    actions = manifest.spaces.actions
    if isinstance(decision.action, list):
        return ", ".join(with_unit(value, actions.unit) for value in decision.action)
    has_value = actions.kind == "discrete" and actions.values and decision.margins
    return f"{decision.action} ({decision.margins[0].chosen})" if has_value else str(decision.action)


def _shapley_note(explanation: Explanation) -> str:
    kind = (
        "Shapley values" if explanation.shapley_is_exact else "Shapley values, estimated from sampled orders,"
    )
    return f"{kind} against the policy's mean over recorded states."


def _decision(manifest: Manifest, explanation: Explanation, rows: int) -> Iterator[Part]:
    (decision,) = explanation.decisions
    shown = views(explanation, decision)

    def cells(outputs: list[float] | np.ndarray) -> dict[str, float]:
        return {name: float(weights @ outputs) for name, weights in shown.items()}

    leads = [
        f"{each.chosen} leads {each.runner_up} by {number(each.margin)}."
        if len(each.outputs) == 2
        else f"The command lies {number(each.margin)} from where {each.runner_up} would be taken."
        for each in decision.margins
    ]
    yield Part("decision", f"Action: {_action(manifest, decision)}", leads)

    if decision.rules:
        premises = _premises(manifest)
        listed = [rule for rule in decision.rules[:rows] if rule.firing >= 1e-4]
        table = [
            {
                "rule": str(rule.number),
                "firing": rule.firing,
                **cells(rule.shares),
                "if": premises[rule.number or 0],
            }
            for rule in listed
        ]
        if rest := decision.rules[len(listed) :]:
            shares = cells(np.sum([rule.shares for rule in rest], axis=0))
            table.append(
                {"rule": f"{len(rest)} more", "firing": sum(each.firing for each in rest), **shares, "if": ""}
            )
        table.append(
            {
                "rule": "sum",
                "firing": sum(each.firing for each in decision.rules),
                **cells(decision.outputs),
                "if": "",
            }
        )
        yield Part("shares", "Each rule's share", [], table_of(table))

    table = [
        {"input": entry.name, "value": with_unit(value, entry.unit), **cells(values)}
        for entry, value, values in zip(manifest.spaces.inputs, decision.obs, decision.shapley, strict=True)
    ]
    table.append({"input": "baseline", "value": "", **cells(explanation.baseline)})
    table.append({"input": "sum", "value": "", **cells(decision.outputs)})
    yield Part("inputs", "Each input's share", [_shapley_note(explanation)], table_of(table))


def _steps(manifest: Manifest, explanation: Explanation, rows: int) -> Iterator[Part]:
    decisions, premises = explanation.decisions, _premises(manifest)
    title = counted(len(decisions), "observation")
    if explanation.episode is not None:
        title = measure(f"Test episode {explanation.episode}", explanation.condition or "default")
    scores = ", ".join(f"{name} {number(score)}" for name, score in explanation.scores.items())
    own_columns = ("step", "action", "margin", "leading rule")
    inputs = [f"{name} (input)" if name in own_columns else name for name in explanation.inputs]
    table = []
    for step in np.unique(np.linspace(0, len(decisions) - 1, min(rows, 20)).round().astype(int)).tolist():
        decision = decisions[step]
        row = {"step": step, **dict(zip(inputs, decision.obs, strict=True))}
        row["action"] = _action(manifest, decision)
        if decision.margins:
            row["margin"] = min(each.margin for each in decision.margins)
        if decision.rules:
            row["leading rule"] = f"{decision.rules[0].number} ({decision.rules[0].firing:.0%})"
        table.append(row)
    yield Part(
        "episode", title, [f"{scores}." if scores else "", "--json has every step in full."], table_of(table)
    )

    if firing := firing_by_rule(explanation):
        table = [
            {
                "rule": str(rule),
                "mean firing": float(steps.mean()),
                "peak": float(steps.max()),
                "if": premises[rule],
            }
            for rule, steps in list(firing.items())[:rows]
        ]
        yield Part("firing", "The rules that fired most", [], table_of(table))
    sizes = {
        f"mean |share| of {name}": np.abs(values).mean(axis=0).tolist()
        for name, values in influences(explanation).items()
    }
    yield Part(
        "inputs", "Each input's share", [_shapley_note(explanation)], {"input": explanation.inputs, **sizes}
    )


def _worths(manifest: Manifest, explanation: Explanation, rows: int) -> Part:
    worths, premises = explanation.worths, _premises(manifest)
    metric = next(iter(explanation.scores), None)
    ranked = by_worth(explanation)
    table = [
        {"rule": str(each.number), "mean firing": each.mean_firing}
        | ({f"{metric} lost without it": each.loss} if metric else {})
        | {"dead": each.dead, "if": premises[each.number]}
        for each in ranked[:rows]
    ]
    dead = [str(each.number) for each in worths if each.dead]
    named = f" ({', '.join(dead[:30])}{', ...' if len(dead) > 30 else ''})" if dead else ""
    sentences = [
        f"Dead rules: {len(dead):,} of {len(worths):,}{named}.",
        f"A dead rule never reaches {anatomy.DEAD:.0%} of the strongest rule's firing in validation.",
    ]
    if metric:
        subject = measure(metric, explanation.condition or "default")
        sentences.append(f"With all rules, the validation {subject} is {number(explanation.scores[metric])}.")
    if len(worths) > rows:
        sentences.append(f"The table shows the {rows} that matter most; --json has all.")
    return Part("worth", "What each rule is worth", sentences, table_of(table))


def _coverage(explanation: Explanation, uncovered: anatomy.Uncovered) -> Part:
    sentences = [
        f"Without a covering rule: {uncovered.share_of_range:.1%} of the range that training covered, and "
        f"{uncovered.share_of_visited:.1%} of the recorded states.",
        f"A rule covers a point where all its memberships reach {anatomy.COVERED}.",
        *(
            f"No set covers {gap.input} from {number(gap.low)} to {number(gap.high)}."
            for gap in uncovered.gaps[:12]
        ),
        "The table has the worst covered observations." if uncovered.examples else "",
    ]
    examples = table_of(dict(zip(explanation.inputs, obs, strict=True)) for obs in uncovered.examples)
    return Part("coverage", "Where no rule reaches", sentences, examples or None)
