"""From one sweep file to readable fuzzy controllers and evidence that holds over seeds.

The functions here mirror the commands. Each loads what it needs when it is first used, so importing this
package loads neither torch, Ray nor MLflow.
"""

from importlib import import_module
from typing import Any

from fuzzy_rllib import envs  # registers the shipped plants with Gymnasium
from fuzzy_rllib.errors import InputError

_MODULES = {
    "plan": "fuzzy_rllib.running.preview",
    "run": "fuzzy_rllib.running.starting",
    "debug": "fuzzy_rllib.running.debugging",
    "submit": "fuzzy_rllib.cluster.submitting",
    "status": "fuzzy_rllib.cluster.managing",
    "logs": "fuzzy_rllib.cluster.managing",
    "stop": "fuzzy_rllib.cluster.managing",
    "list_sweeps": "fuzzy_rllib.answers.listing",
    "results": "fuzzy_rllib.answers.results",
    "compare": "fuzzy_rllib.answers.comparing",
    "write_report": "fuzzy_rllib.report.publishing",
    "pull": "fuzzy_rllib.deploy.pulling",
    "load_policy": "fuzzy_rllib.deploy.loading",
    "explain": "fuzzy_rllib.deploy.explaining",
    "prune": "fuzzy_rllib.deploy.pruning",
    "evaluate": "fuzzy_rllib.deploy.evaluating",
}

__all__ = ["InputError", "envs", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
