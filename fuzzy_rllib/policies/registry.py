"""The policies that a sweep file can name."""

from typing import Any

from fuzzy_rllib.policies.anfis import ANFISSettings
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.denfis import DenfisSettings
from fuzzy_rllib.policies.feedback import LQRSettings, PIDSettings
from fuzzy_rllib.policies.fql import DFQLSettings, FQLSettings
from fuzzy_rllib.policies.fuzzy_pd import FuzzyPDSettings
from fuzzy_rllib.policies.mlp import MLPSettings
from fuzzy_rllib.policies.saturating import SaturatingSettings, ZeroSettings
from fuzzy_rllib.policies.tsk import TSKSettings
from fuzzy_rllib.policies.tsk_grid import GridTSKSettings
from fuzzy_rllib.policies.user import UserPolicySettings

POLICIES: dict[str, type[PolicySettings]] = {
    "mlp": MLPSettings,
    "anfis": ANFISSettings,
    "tsk": TSKSettings,
    "tsk_grid": GridTSKSettings,
    "fql": FQLSettings,
    "dfql": DFQLSettings,
    "denfis": DenfisSettings,
    "pid": PIDSettings,
    "lqr": LQRSettings,
    "fuzzy_pd": FuzzyPDSettings,
    "saturating": SaturatingSettings,
    "zero": ZeroSettings,
}


def policy_class(name: str) -> type[PolicySettings]:
    return UserPolicySettings if ":" in name else POLICIES[name]


def policy_settings(section: dict[str, Any]) -> PolicySettings:
    return policy_class(section["name"]).model_validate(section)
