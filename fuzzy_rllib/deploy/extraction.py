"""From a trained policy to its `RuleSystem`, with input scaling and action bounds folded into the rules."""

import math
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from torch import Tensor, nn

from fuzzy_rllib.deploy.rule_system import (
    FuzzySet,
    Layer,
    Network,
    Readout,
    Rule,
    RuleGroup,
    RuleSystem,
    Variable,
)
from fuzzy_rllib.deploy.wording import action_names, level_score_name, score_names, set_labels
from fuzzy_rllib.envs.task import ContinuousActions, DiscreteActions, Task
from fuzzy_rllib.policies.anfis import FeatureANFIS, PerOutputANFIS
from fuzzy_rllib.policies.controller import Controller
from fuzzy_rllib.policies.denfis import Denfis
from fuzzy_rllib.policies.fql import FuzzyQ
from fuzzy_rllib.policies.linked import LinkedRules
from fuzzy_rllib.policies.scaling import INPUT_LIMIT, InputScale
from fuzzy_rllib.policies.sets import widths_from
from fuzzy_rllib.policies.tsk import TSK, CommandTSK


@dataclass(frozen=True)
class _Axis:
    """A variable that still lacks its sets. The policy sees it as x = (value - origin) / step."""

    variable: Variable
    origin: float = 0.0
    step: float = 1.0


@dataclass(frozen=True)
class _Table:
    """A group's rules as the policy holds them, in terms of x."""

    axes: list[_Axis]
    centres: np.ndarray  # [rules, axes]
    widths: np.ndarray  # [rules, axes]
    consequents: np.ndarray  # [rules, outputs, terms]
    outputs: list[str]
    choices: tuple[float, ...] = ()


def rule_system(policy: nn.Module, task: Task) -> RuleSystem | None:
    """The policy's rules, computing what its `Controller` does; None if it has none."""
    policy = Controller(policy, task).policy
    actions = task.actions
    if isinstance(actions, ContinuousActions):  # the controller holds its bounds in float32
        low, high = np.array([actions.low, actions.high], np.float32).tolist()
        actions = actions.model_copy(update={"low": low, "high": high})
        task = task.model_copy(update={"actions": actions})

    readout: Readout = "scores" if isinstance(actions, DiscreteActions) else "values"
    nearest = network = None
    if isinstance(policy, PerOutputANFIS | FeatureANFIS):
        shape, tables, network = policy.sets, _anfis_tables(policy, task), _network(policy)
    elif isinstance(policy, LinkedRules):
        shape, tables = "gaussian", _link_tables(policy, task)
        if isinstance(policy, Denfis):
            shape, nearest = "triangular", policy.nearest
        if readout == "values" and tables[0].choices:
            readout = "levels"
    elif hasattr(policy, "as_tsk"):
        tsk = policy.as_tsk()  # type: ignore[operator]
        shape, tables = tsk.sets, [_tsk_table(tsk, task)]
        sharpness = policy.sharpness if isinstance(policy, CommandTSK) else 1.0
        if (commands := _as_commands(tables[0].consequents / sharpness, task)) is not None:
            readout, tables = (
                "nearest_value",
                [replace(tables[0], consequents=commands, outputs=action_names(actions))],
            )
    else:
        return None

    numbers = count(1)
    return RuleSystem(
        obs_dim=task.obs_dim,
        actions=actions,
        readout=readout,
        shape=shape,
        nearest=nearest,
        groups=[_group(table, numbers) for table in tables],
        network=network,
    )


def _group(table: _Table, numbers: "count[int]") -> RuleGroup:
    origins, steps = np.array([(axis.origin, axis.step) for axis in table.axes]).T
    pairs = np.stack([origins + steps * table.centres, steps * table.widths], axis=-1)  # [rules, axes, 2]
    variables, premises = [], []
    for index, axis in enumerate(table.axes):
        distinct, chosen = np.unique(pairs[:, index], axis=0, return_inverse=True)
        names = set_labels(distinct[:, 0], distinct[:, 1], axis.variable.range)
        sets = [
            FuzzySet(label=label, centre=centre, width=width)
            for label, (centre, width) in zip(names, distinct.tolist(), strict=True)
        ]
        variables.append(axis.variable.model_copy(update={"sets": sets}))
        premises.append(chosen)

    consequents = table.consequents.copy()
    if consequents.shape[-1] > 1:
        consequents[..., 1:] /= steps
        consequents[..., 0] -= consequents[..., 1:] @ origins
    rules = [
        Rule(number=next(numbers), premise=premise, consequent=consequent)
        for premise, consequent in zip(np.transpose(premises).tolist(), consequents.tolist(), strict=True)
    ]
    return RuleGroup(variables=variables, outputs=table.outputs, choices=list(table.choices), rules=rules)


def _in_action_units(consequents: np.ndarray, task: Task, outputs: slice) -> tuple[np.ndarray, list[str]]:
    """Consequents [rules, outputs, terms] with [-1, 1] mapped onto the bounds, and their names."""
    if isinstance(task.actions, DiscreteActions):
        return consequents, score_names(task.actions)[outputs]
    low, high = np.array([task.actions.low, task.actions.high])[:, outputs]
    consequents = consequents * ((high - low) / 2)[:, None]
    consequents[..., 0] += (high + low) / 2
    return consequents, action_names(task.actions)[outputs]


def _as_commands(scores: np.ndarray, task: Task) -> np.ndarray | None:
    """The command u of each rule, if all score action values v by u v - v^2 / 2, as `Actuator` does."""
    if not isinstance(task.actions, DiscreteActions) or not any(task.actions.values or []):
        return None
    values = np.array(task.actions.values)
    products = scores.copy()
    products[..., 0] += values**2 / 2
    commands = (values @ products / (values @ values))[:, None]
    return commands if np.allclose(commands * values[:, None], products, rtol=1e-12, atol=1e-12) else None


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy()


def _limits(scale: InputScale) -> list[tuple[float, float]]:
    reach = INPUT_LIMIT * scale.radius
    return list(zip((scale.centre - reach).tolist(), (scale.centre + reach).tolist(), strict=True))


def _observed(task: Task, source: int, covered: tuple[float, float], limits: tuple[float, float]) -> Variable:
    entry = task.inputs[source]
    return Variable(name=entry.name, unit=entry.unit, source=source, range=covered, limits=limits, sets=[])


def _tsk_table(tsk: TSK, task: Task) -> _Table:
    scales = zip(tsk.scale.centre.tolist(), tsk.scale.radius.tolist(), _limits(tsk.scale), strict=True)
    axes = [
        _Axis(_observed(task, source, (centre - radius, centre + radius), limits), centre, radius)
        for source, (centre, radius, limits) in enumerate(scales)
    ]
    consequents, names = _in_action_units(_array(tsk.consequents), task, slice(None))
    return _Table(axes, _array(tsk.centres), _array(widths_from(tsk.log_widths)), consequents, names)


def _anfis_tables(policy: PerOutputANFIS | FeatureANFIS, task: Task) -> list[_Table]:
    def feature(source: int) -> _Axis:
        return _Axis(Variable(name=f"feature {source}", source=source, range=(-1, 1), sets=[]))

    centres, widths = _array(policy.centres), _array(widths_from(policy.log_widths))
    if isinstance(policy, FeatureANFIS):
        axes = [feature(source) for source in range(centres.shape[1])]
        return [
            _Table(axes, centres, widths, *_in_action_units(_array(policy.consequents), task, slice(None)))
        ]
    lines = np.stack([_array(policy.intercepts), _array(policy.slopes)], axis=-1)  # [out_dim, rules, 2]
    return [
        _Table(
            [feature(output)],
            centres[output, :, None],
            widths[output, :, None],
            *_in_action_units(lines[output, :, None], task, slice(output, output + 1)),
        )
        for output in range(task.out_dim)
    ]


def _network(policy: PerOutputANFIS | FeatureANFIS) -> Network:
    layers: list[Layer] = []
    for module in policy.features:
        if not isinstance(module, nn.Linear):
            layers[-1].relu = True
            continue
        weights, biases = module.weight.detach(), module.bias.detach()
        if not layers:
            weights = weights / policy.scale.radius
            biases = biases - weights @ policy.scale.centre
        layers.append(Layer(weights=weights.tolist(), biases=biases.tolist(), relu=False))
    return Network(limits=_limits(policy.scale), layers=layers)


def _link_tables(policy: LinkedRules, task: Task) -> list[_Table]:
    """The learners rate choices by cost; here, as everywhere in a bundle, a score is minus that cost."""
    actions, levels, tables = task.actions, _array(policy.levels), []
    for link, table in enumerate(policy.tables()):
        axes = [
            _Axis(_observed(task, source, (low, low + span), (low, low + span)), low, span)
            for source, low, span in zip(table.inputs, table.low.tolist(), table.span.tolist(), strict=True)
        ]
        rules = table.rules if len(table.rules["centres"]) else _indifferent_rule(table.rules)
        centres, costs = rules["centres"], rules["consequents"]
        if isinstance(actions, DiscreteActions):
            name, unit = "action", ""
            low, high = float(actions.start), float(actions.start + actions.count - 1)
            choices, scores = np.arange(low, high + 1), score_names(actions)
        else:
            name, unit, low, high = (
                action_names(actions)[link],
                actions.unit,
                actions.low[link],
                actions.high[link],
            )
            choices = (high + low) / 2 + (high - low) / 2 * levels
            scores = [level_score_name(name, choice, unit) for choice in choices]

        if isinstance(policy, Denfis):
            choice = Variable(name=name, unit=unit, source=None, range=(low, high), sets=[])
            axes.append(_Axis(choice, low, high - low or 1))
            widths = np.full_like(centres, 2 * policy.threshold)
            tables.append(_Table(axes, centres, widths, -costs[:, None], ["score"], tuple(choices)))
            continue
        assert isinstance(policy, FuzzyQ)
        widths = rules["widths"] / math.sqrt(2)  # its Gaussians are exp(-d^2), not exp(-d^2 / 2)
        if policy.blends:
            tables.append(_Table(axes, centres, widths, choices[costs.argmin(-1), None, None], [name]))
        else:
            tables.append(_Table(axes, centres, widths, -costs[..., None], scores, tuple(choices)))
    return tables


def _indifferent_rule(empty: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Stands in for a link that grew no rule, and so finds all its choices equal."""
    return {
        name: np.full((1, *rows.shape[1:]), 0.0 if name == "consequents" else 0.5)
        for name, rows in empty.items()
    }
