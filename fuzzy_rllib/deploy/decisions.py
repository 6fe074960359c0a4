"""Why a bundle took an action: the rules' shares, the margin to the next action, and the inputs' shares."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx

from fuzzy_rllib.deploy.inference import Inference
from fuzzy_rllib.deploy.loading import Policy
from fuzzy_rllib.deploy.onnx_graph import OBS, OUTPUTS
from fuzzy_rllib.deploy.runtime import open_session
from fuzzy_rllib.deploy.shapley import shapley
from fuzzy_rllib.deploy.wording import action_names, choice_names, output_names, score_names, with_unit

BACKGROUND_STATES = 32
LISTED_RULES = 32
"""For one decision of an episode, at most this many rules are listed; the rest are summed."""


@dataclass(frozen=True)
class RuleShare:
    number: int | None
    """None stands for all the rules that are not listed."""
    firing: float
    shares: list[float]
    """Of each output."""


@dataclass(frozen=True)
class Margin:
    """How close one choice was."""

    chosen: str
    runner_up: str
    margin: float
    """The lead in score; or, where a command is rounded to an action, how far it is from the boundary."""
    outputs: list[int]
    """The places among the outputs of the two scores, or of the command."""


@dataclass(frozen=True)
class Decision:
    obs: list[float]
    action: int | list[float]
    outputs: list[float]
    margins: list[Margin]
    """One for each choice that was made; none for an action that varies smoothly."""
    rules: list[RuleShare]
    """Those that fired, strongest first. Their shares sum to the outputs."""
    shapley: list[list[float]]
    """[inputs, outputs]. With the baseline, they sum to the outputs."""


class Decisions(NamedTuple):
    decisions: list[Decision]
    baseline: list[float]
    """Each output's mean over the background states."""
    shapley_is_exact: bool


class Probe:
    """Looks at what a policy computes before it becomes an action."""

    def __init__(self, policy: Policy, visited: np.ndarray) -> None:
        self.policy, self.visited = policy, visited
        self.background = np.random.default_rng(0).permutation(visited)[:BACKGROUND_STATES]
        system, self._actions = policy.manifest.rules, policy.manifest.spaces.actions
        self.rules = Inference(system) if system else None
        if system:
            self.names = output_names(system)
        else:
            actions = self._actions
            self.names = score_names(actions) if actions.kind == "discrete" else action_names(actions)
            model = onnx.load_from_string(policy.onnx)
            model.graph.output.extend(each for each in model.graph.value_info if each.name == OUTPUTS)
            self._session = open_session(model.SerializeToString())

    def outputs(self, obs: np.ndarray) -> np.ndarray:
        """[N, outputs]: scores, or actions in their own units before they are clipped or rounded."""
        if self.rules:
            return self.rules.outputs(obs)
        parts = [self._session.run([OUTPUTS], {OBS: block})[0] for block in self.policy.blocks(obs)]
        outputs = np.concatenate(parts, dtype=np.float64)
        if self._actions.kind == "discrete":
            return outputs
        low, high = np.array([self._actions.low, self._actions.high])
        return (high + low) / 2 + (high - low) / 2 * outputs

    def decide(self, obs: np.ndarray) -> Decisions:
        """For float32 observations [N, obs_dim]."""
        attribution = shapley(self.outputs, obs, self.background)
        decisions = [
            Decision(state.tolist(), action, outputs.tolist(), self._margins(outputs), rules, values)
            for state, action, outputs, rules, values in zip(
                obs,
                self.policy.act(obs).tolist(),
                self.outputs(obs),
                [self._rule_shares(state, None if len(obs) == 1 else LISTED_RULES) for state in obs],
                attribution.values.tolist(),
                strict=True,
            )
        ]
        return Decisions(decisions, attribution.baseline.tolist(), attribution.exact)

    def _rule_shares(self, state: np.ndarray, limit: int | None) -> list[RuleShare]:
        if self.rules is None:
            return []
        parts = self.rules.shares(state[None])
        firing = np.concatenate([part.firing[0] for part in parts])
        by_group = np.zeros((len(firing), len(parts), len(self.names) // len(parts)))
        groups = np.repeat(np.arange(len(parts)), [part.firing.shape[1] for part in parts])
        by_group[np.arange(len(firing)), groups] = np.concatenate([part.shares[0] for part in parts])
        shares, numbers = by_group.reshape(len(firing), -1), self.rules.system.numbers

        fired = np.argsort(-firing, kind="stable")[: np.count_nonzero(firing)]
        listed, rest = np.split(fired, [limit or len(fired)])
        rules = [RuleShare(numbers[place], float(firing[place]), shares[place].tolist()) for place in listed]
        if len(rest):
            rules.append(RuleShare(None, float(firing[rest].sum()), shares[rest].sum(axis=0).tolist()))
        return rules

    def _margins(self, outputs: np.ndarray) -> list[Margin]:
        actions, system = self._actions, self.policy.manifest.rules
        if actions.kind == "discrete":
            names = [choice_names(actions)]
        elif system and system.readout == "levels":
            names = [[with_unit(level, actions.unit) for level in group.choices] for group in system.groups]
        else:
            return []
        if len(names[0]) < 2:
            return []
        if system and system.readout == "nearest_value" and actions.kind == "discrete" and actions.values:
            best, second = np.abs(outputs[0] - actions.values).argsort(kind="stable")[:2].tolist()
            boundary = (actions.values[best] + actions.values[second]) / 2
            return [Margin(names[0][best], names[0][second], float(abs(outputs[0] - boundary)), [0])]
        margins = []
        for index, (choices, scores) in enumerate(zip(names, outputs.reshape(len(names), -1), strict=True)):
            best, second = (-scores).argsort(kind="stable")[:2].tolist()
            places = [index * len(choices) + best, index * len(choices) + second]
            margins.append(
                Margin(choices[best], choices[second], float(scores[best] - scores[second]), places)
            )
        return margins
