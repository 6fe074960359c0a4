"""The versions on which a run's bits depend. All nodes of a cluster must agree on them."""

import sys
from functools import cache
from importlib.metadata import version

_PACKAGES = ("fuzzy-rllib", "ray", "torch", "numpy", "gymnasium")


@cache
def software() -> dict[str, str]:
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return {name: version(name).partition("+")[0] for name in _PACKAGES} | {"Python": python}


def differences(here: dict[str, str], there: dict[str, str]) -> tuple[str, str] | None:
    """What each side has of the versions that differ, if any do."""

    def listed(side: dict[str, str]) -> str:
        return ", ".join(f"{name} {side.get(name)}" for name in names)

    names = [name for name in here if here[name] != there.get(name)]
    return (listed(here), listed(there)) if names else None
