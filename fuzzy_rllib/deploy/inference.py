"""What a `RuleSystem` computes, rule by rule, in NumPy: to explain it, and to try it without some rules."""

from typing import NamedTuple

import numpy as np

from fuzzy_rllib.deploy.rule_system import MIN_MEMBERSHIP, TIE_BREAK, RuleGroup, RuleSystem, Variable
from fuzzy_rllib.envs.task import DiscreteActions

_BLOCK = 1 << 17
"""Observations are taken so many at a time that observations x rules stays under this."""


class Shares(NamedTuple):
    """One group's part in N decisions."""

    firing: np.ndarray  # [N, rules]; rows sum to 1. Where rules rate choices, the mean over the choices
    shares: np.ndarray  # [N, rules, outputs]; their sum over rules is the group's output


class Usage(NamedTuple):
    """How much each rule fires over some observations, [rules]."""

    mean: np.ndarray
    peak: np.ndarray  # its highest firing, as a share of the strongest rule's at that moment


def memberships(system: RuleSystem, variable: Variable, values: np.ndarray) -> np.ndarray:
    """Each set's membership at these values, [N, sets]."""
    return np.exp(_log_memberships(system.shape, variable.range, _set_table(variable), values))


def _set_table(variable: Variable) -> np.ndarray:
    return np.array([(each.centre, each.width) for each in variable.sets]).T


def _log_memberships(
    shape: str, ends: tuple[float, float], sets: np.ndarray, values: np.ndarray
) -> np.ndarray:
    centres, widths = sets
    if shape == "gaussian":
        return -0.5 * ((values[:, None] - centres) / widths) ** 2
    distance = np.abs(values.clip(*ends)[:, None] - centres) / widths
    return np.log(np.maximum(1 - distance, MIN_MEMBERSHIP))


def _premise_tree(premises: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """From each rule's sets [variables, rules], a level for each variable: every node's parent and set.

    Rules that begin alike share nodes, so a grid has hardly more nodes than rules. The leaves are the rules.
    """
    levels, nodes = [], np.zeros(premises.shape[1], int)
    for chosen in premises[:-1]:
        size = chosen.max() + 1
        distinct, nodes = np.unique(nodes * size + chosen, return_inverse=True)
        levels.append(np.divmod(distinct, size))
    return [*levels, (nodes, premises[-1])]


class _Group:
    """`x` is [N, measured variables]. `kept`, bool [N, rules], says which rules take part; None is all."""

    def __init__(self, group: RuleGroup, shape: str) -> None:
        self.shape, self.variables = shape, group.measured()
        self.sources = np.array([variable.source for variable in self.variables])
        self.limits = np.transpose([variable.limits or (-np.inf, np.inf) for variable in self.variables])
        self.sets = [_set_table(variable) for variable in self.variables]
        self.tree = _premise_tree(np.array([rule.premise for rule in group.rules]).T[: len(self.variables)])
        self.consequents = group.consequents()

    def _joined(self, x: np.ndarray, join: np.ufunc) -> np.ndarray:
        """The logarithms of each rule's memberships, joined over the variables, [N, rules]."""
        joined = None  # [nodes, N]
        for variable, sets, values, (parents, chosen) in zip(
            self.variables, self.sets, x.T, self.tree, strict=True
        ):
            own = _log_memberships(self.shape, variable.range, sets, values).T.take(chosen, axis=0)
            joined = own if joined is None else join(joined.take(parents, axis=0), own, out=own)
        assert joined is not None
        return joined.T

    def coverage(self, x: np.ndarray) -> np.ndarray:
        if len(self.consequents) == 1:  # a lone rule applies everywhere alike
            return np.ones(len(x))
        return np.exp(self._joined(x, np.minimum).max(axis=1))

    def outputs(self, x: np.ndarray, kept: np.ndarray | None) -> np.ndarray:
        rules, outputs, terms = self.consequents.shape
        blended = (self._firing(x, kept) @ self.consequents.reshape(rules, -1)).reshape(-1, outputs, terms)
        return np.einsum("not,nt->no", blended, self._terms(x))

    def shares(self, x: np.ndarray) -> Shares:
        firing = self._firing(x, None)
        return Shares(firing, firing[..., None] * np.einsum("rot,nt->nro", self.consequents, self._terms(x)))

    def _firing(self, x: np.ndarray, kept: np.ndarray | None) -> np.ndarray:
        log_strength = self._joined(x, np.add)
        if kept is not None:
            log_strength[~kept] = -np.inf
        # In place: for a large grid, fresh memory costs as much as the arithmetic.
        log_strength -= log_strength.max(axis=1, keepdims=True)
        strength = np.exp(log_strength, out=log_strength)
        strength /= strength.sum(axis=1, keepdims=True)
        return strength

    def _terms(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([np.ones_like(x[..., :1]), x], axis=-1)[..., : self.consequents.shape[-1]]


class _NearestGroup(_Group):
    def __init__(self, group: RuleGroup, nearest: int) -> None:
        super().__init__(group, "triangular")
        self.nearest, self.choices = nearest, np.array(group.choices)
        self.centres, self.widths = group.premises()

    def outputs(self, x: np.ndarray, kept: np.ndarray | None) -> np.ndarray:
        _, firing, values = self._neighbours(x, kept)
        return (firing * values).sum(axis=-1)

    def shares(self, x: np.ndarray) -> Shares:
        near, weights, values = self._neighbours(x, None)
        firing, shares = np.zeros((2, len(x), len(self.choices), len(self.centres)))
        np.put_along_axis(firing, near, weights, axis=-1)
        np.put_along_axis(shares, near, weights * values, axis=-1)
        return Shares(firing.mean(axis=1), shares.swapaxes(1, 2))

    def _neighbours(
        self, x: np.ndarray, kept: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rules that rate each choice, their firing and their scores, each [N, choices, nearest]."""
        z = np.empty((len(x), len(self.choices), x.shape[1] + 1))
        z[..., :-1], z[..., -1] = x[:, None], self.choices
        of_state = (((x[:, None] - self.centres[:, :-1]) / self.widths[:, :-1]) ** 2).sum(axis=-1)
        of_choice = ((self.choices[:, None] - self.centres[:, -1]) / self.widths[:, -1]) ** 2
        if kept is not None:
            of_state[~kept] = np.inf
        distance = np.sqrt(of_state[:, None] + of_choice) + TIE_BREAK * np.arange(len(self.centres))
        near = distance.argsort(axis=-1)[..., : self.nearest]

        gaps = np.abs(z[:, :, None] - self.centres[near]) / self.widths[near]
        strength = np.maximum(1 - gaps, 0).prod(axis=-1) * np.isfinite(np.take_along_axis(distance, near, -1))
        strength[..., 0] += strength.sum(axis=-1) == 0
        values = np.einsum("ncmt,nct->ncm", self.consequents[near, 0], self._terms(z))
        return near, strength / strength.sum(axis=-1, keepdims=True), values


class Inference:
    """Every method takes raw observations [N, obs_dim]."""

    def __init__(self, system: RuleSystem) -> None:
        self.system = system
        self._groups = [
            _NearestGroup(group, system.nearest) if system.nearest else _Group(group, system.shape)
            for group in system.groups
        ]
        self._ends = np.cumsum([len(group.rules) for group in system.groups])
        layers = system.network.layers if system.network else []
        self._layers = [(np.transpose(layer.weights), np.array(layer.biases), layer.relu) for layer in layers]

    def variables(self, obs: np.ndarray) -> list[np.ndarray]:
        """What each group's rules see, [N, measured variables]."""
        signals = obs.astype(np.float64)
        if self.system.network:
            signals = signals.clip(*np.transpose(self.system.network.limits))
        for weights, biases, relu in self._layers:
            signals = np.maximum(signals @ weights + biases, 0 if relu else -np.inf)
        return [signals[:, group.sources].clip(*group.limits) for group in self._groups]

    def outputs(self, obs: np.ndarray, kept: np.ndarray | None = None) -> np.ndarray:
        """The groups' outputs side by side. `kept`, bool [N, rules], says which rules each row may use."""
        blocks = []
        for rows in self.blocks(len(obs)):
            masks = (
                [None] * len(self._groups) if kept is None else np.split(kept[rows], self._ends[:-1], axis=1)
            )
            parts = zip(self._groups, self.variables(obs[rows]), masks, strict=True)
            blocks.append(np.hstack([group.outputs(x, mask) for group, x, mask in parts]))
        return np.vstack(blocks)

    def shares(self, obs: np.ndarray) -> list[Shares]:
        return [group.shares(x) for group, x in zip(self._groups, self.variables(obs), strict=True)]

    def usage(self, obs: np.ndarray) -> Usage:
        total, peak = np.zeros((2, self._ends[-1]))
        for rows in self.blocks(len(obs)):
            firings = [part.firing for part in self.shares(obs[rows])]
            total += np.hstack(firings).sum(axis=0)
            relative = np.hstack([firing / firing.max(axis=1, keepdims=True) for firing in firings])
            peak = np.maximum(peak, relative.max(axis=0))
        return Usage(total / len(obs), peak)

    def coverage(self, obs: np.ndarray) -> np.ndarray:
        """The weakest membership of the rule that fits best, in the group that fits worst, [N]."""
        blocks = []
        for rows in self.blocks(len(obs)):
            parts = zip(self._groups, self.variables(obs[rows]), strict=True)
            blocks.append(np.min([group.coverage(x) for group, x in parts], axis=0))
        return np.concatenate(blocks)

    def scores(self, outputs: np.ndarray) -> np.ndarray | None:
        """[N, decisions, choices], or None where the outputs are the action itself."""
        actions = self.system.actions
        if self.system.readout == "nearest_value" and isinstance(actions, DiscreteActions):
            values = np.array(actions.values)
            return (outputs * values - values**2 / 2)[:, None]
        if self.system.readout == "levels":
            return outputs.reshape(len(outputs), len(self._groups), -1)
        return outputs[:, None] if self.system.readout == "scores" else None

    def actions(self, obs: np.ndarray, kept: np.ndarray | None = None) -> np.ndarray:
        """As `env.step` takes them: int64 [N] or float32 [N, act_dim]."""
        actions, outputs = self.system.actions, self.outputs(obs, kept)
        if (scores := self.scores(outputs)) is not None:
            best = scores.argmax(axis=-1)
            if isinstance(actions, DiscreteActions):
                return best[:, 0] + actions.start
            outputs = np.array([group.choices for group in self.system.groups])[
                np.arange(best.shape[1]), best
            ]
        assert not isinstance(actions, DiscreteActions)
        return outputs.clip(actions.low, actions.high).astype(np.float32)

    def blocks(self, rows: int) -> list[slice]:
        """Slices of that many observations, each small enough to take at once."""
        size = max(1, _BLOCK // int(self._ends[-1]))
        return [slice(start, start + size) for start in range(0, rows, size)]
