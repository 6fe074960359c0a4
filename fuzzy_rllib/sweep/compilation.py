"""What a sweep's `compile` comes to. Compiled runs round differently, so it must not change by itself."""

from collections.abc import Iterable
from statistics import fmean
from typing import Literal

from fuzzy_rllib.algorithms.dqn.settings import QLearningSettings
from fuzzy_rllib.algorithms.ppo.settings import PPOSettings
from fuzzy_rllib.cohort.toolchain import obstacle
from fuzzy_rllib.policies.user import UserPolicySettings
from fuzzy_rllib.records import Plan
from fuzzy_rllib.sweep.variant import VariantSettings

WORTHWHILE_UPDATES = 75_000
"""Over this many updates, even one seed alone saves more time than compiling takes."""


def is_compiled(
    setting: Literal["auto"] | bool, variants: Iterable[VariantSettings], earlier: Plan | None
) -> bool:
    """`earlier` is the plan that the sweep was last run with. Seeds and cores play no part."""
    if setting != "auto":
        return setting
    if earlier:
        return earlier.compiled
    candidates = [variant for variant in variants if _compilable_updates(variant)]
    return (
        bool(candidates)
        and fmean(map(_compilable_updates, candidates)) >= WORTHWHILE_UPDATES
        # The user's own may hold operations that fail to compile, and a default must not fail.
        and not any(isinstance(variant.policy, UserPolicySettings) for variant in candidates)
        and obstacle() is None
    )


def with_compilation(variant: VariantSettings) -> VariantSettings:
    """A variant with nothing to compile is left as it is, and so keeps its identity."""
    return variant.model_copy(update={"compiled": bool(_compilable_updates(variant))})


def _compilable_updates(variant: VariantSettings) -> int:
    match algorithm := variant.algorithm:
        case PPOSettings():
            return algorithm.total_updates()
        case QLearningSettings():
            return algorithm.updates_at(algorithm.total_env_steps())
    return 0
