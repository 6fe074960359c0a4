"""The sweep file's `resources`. They decide where a cohort runs, and never what it computes."""

from typing import Annotated, Any

from pydantic import ByteSize, StringConstraints, field_validator

from fuzzy_rllib.settings import Count, Positive, Settings

_LEAST_MEMORY = 10**6
_RAYS_OWN = ("cpu", "memory", "object_store_memory", "bundle")


class Resources(Settings):
    """`resources`: what each worker holds while it trains one cohort after another."""

    cpus: Count = 1
    """Cores. Training uses one, so ask for more only if your environment starts threads or processes."""
    memory: ByteSize | None = None
    """With its unit, such as `2 GB`. It limits how many workers share a machine, and is not enforced."""
    custom: dict[Annotated[str, StringConstraints(min_length=1)], Positive] = {}
    """Amounts of what a cluster's nodes declare, such as `{licence: 1}`. Only `submit` heeds them."""

    @field_validator("memory", mode="wrap")
    @classmethod
    def _has_a_unit(cls, given: Any, parse: Any) -> ByteSize | None:
        if isinstance(given, str) and given.endswith("i"):  # 2Gi, as Kubernetes writes it
            given += "B"
        if (memory := parse(given)) is not None and memory < _LEAST_MEMORY:
            raise ValueError("should be 1 MB or more, written with its unit, such as 2 GB")
        return memory

    @field_validator("custom")
    @classmethod
    def _are_custom(cls, custom: dict[str, float]) -> dict[str, float]:
        if taken := [name for name in custom if name.lower() in _RAYS_OWN]:
            raise ValueError(f"should not name `{taken[0]}`; use `resources.cpus` or `resources.memory`")
        return custom

    def for_ray(self) -> dict[str, float]:
        return {"CPU": self.cpus, **({"memory": int(self.memory)} if self.memory else {}), **self.custom}
