"""One fully resolved setting of environment, algorithm, policy and evaluation."""

from typing import Any

from pydantic import SerializeAsAny, ValidationInfo, field_validator

from fuzzy_rllib.algorithms.base import AlgorithmSettings
from fuzzy_rllib.algorithms.registry import ALGORITHMS
from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.analysis.settings import EvaluationSettings
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.registry import POLICIES, policy_class
from fuzzy_rllib.policies.user import UserPolicySettings
from fuzzy_rllib.settings import Settings, added_later
from fuzzy_rllib.sweep.layers import SECTIONS, Layer, as_layer, kind_of, overlay, without
from fuzzy_rllib.sweep.problems import Location, dotted, listed, problem, shown, unknown, validated, where_is
from fuzzy_rllib.sweep.reading import BareSwitch


class VariantSettings(Settings):
    """All that a cohort needs besides its seeds. `model_validate` reads a planned variant's `settings`."""

    env: EnvSettings
    policy: SerializeAsAny[PolicySettings]
    algorithm: SerializeAsAny[AlgorithmSettings]
    evaluation: EvaluationSettings = EvaluationSettings()
    compiled: bool = added_later(False)
    """What the sweep's `compile` came to for this variant. Only when true is it part of a run's identity."""

    @field_validator("algorithm", "policy", mode="before")
    @classmethod
    def _as_named_class(cls, section: Any, info: ValidationInfo) -> Any:
        if not isinstance(section, dict):
            return section
        name = str(info.field_name)
        policy = {"policy": {"name": info.data["policy"].name}} if "policy" in info.data else {}
        return section_class(policy | {name: section}, name).model_validate(section)

    @field_validator("algorithm")
    @classmethod
    def _with_the_policys_defaults(cls, algorithm: AlgorithmSettings, info: ValidationInfo) -> Any:
        return algorithm.for_policy(info.data["policy"]) if "policy" in info.data else algorithm

    def cohort(self, task: Task, seeds: list[int], **more: Any) -> CohortSpec:
        """What an algorithm needs to train these seeds. `more` are further fields of `CohortSpec`."""
        return CohortSpec(self.env, task, self.algorithm, self.policy, seeds, compiled=self.compiled, **more)


def section_class(layer: Layer, section: str, fallback: str = "") -> type[Settings]:
    """The class that validates a section; for an algorithm or a policy, its `name` decides."""
    if section in ("env", "evaluation"):
        return EnvSettings if section == "env" else EvaluationSettings
    known = ALGORITHMS if section == "algorithm" else POLICIES
    name = kind_of(layer, section)
    if name is not None and (name in known or (section == "policy" and ":" in name)):
        if section == "policy":
            return policy_class(name)
        return ALGORITHMS[name].kind_for(layer[section], kind_of(layer, "policy"))
    where = where_is(layer, (section, "name")) or fallback
    if name is None:
        raise problem(where, f"`{section}.name` is missing. Give one of: {listed(known, limit=40)}.")
    own = ["your own `module:Class`"] if section == "policy" else []
    raise problem(where, unknown(section, layer[section]["name"], [*known, *own], limit=40))


def resolve(layer: Layer, fallback: str) -> VariantSettings:
    """Validate merged layers and fill in the defaults. `fallback` is blamed for what is missing."""
    sections = {}
    for section in SECTIONS:
        given = layer.get(section, {})
        if not isinstance(given, dict):
            message = f"`{section}` should be `key: value` pairs, but is {shown(given)}."
            raise problem(where_is(layer, [section]), message)
        settings_class = section_class(layer, section, fallback)
        if section in ("algorithm", "policy"):
            given = given | {"name": kind_of(layer, section)}
        else:
            given = {key: value for key, value in given.items() if value is not None}  # left blank
        for key, value in given.items():
            if settings_class is UserPolicySettings or key in ("kwargs", "conditions"):
                _refuse_bare_switches(layer, (section, key), value)
        sections[section] = validated(settings_class, layer | {section: given}, [section], fallback)
    return VariantSettings(**sections)


def _refuse_bare_switches(layer: Layer, location: Location, value: Any) -> None:
    """The user's code would get `no` as text, which Python takes for true."""
    if isinstance(value, BareSwitch):
        message = f"`{dotted(location)}` is {value}. Write true or false, or put it in quotes if it is text."
        raise problem(where_is(layer, location), message)
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_bare_switches(layer, (*location, step), inner)


def lacked_keys(layer: Layer, over: Layer) -> set[tuple[str, str]]:
    """The (section, key) pairs of `over` that the resulting algorithm or policy has no setting for."""
    lacked = set()
    for section in over.keys() & {"algorithm", "policy"}:
        try:
            # A teacher's `lr` must not turn a student of `distill` to the method that has one.
            asked = {(section, key) for key in over[section] if key not in ("name", "fine_tuning")}
            merged = overlay(layer, without(over, asked))
            own = {*section_class(merged, section).model_fields, *layer.get(section, ())}
        except (InputError, TypeError):
            continue  # reported when the variant is validated
        lacked |= {(section, key) for key in over[section] if key not in own}
    return lacked


def trial_layer(base: Layer, values: dict[str, Any], while_tuning: Layer, forced: Layer) -> Layer:
    """What one trial of a search trains: its values over the variant, and `--set` over all."""
    layer = overlay(overlay(base, as_layer(values)), while_tuning)
    return overlay(layer, without(forced, lacked_keys(layer, forced)))
