"""What a sweep asks of a worker."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import CurvePoint, Plan, RunOutcome
from fuzzy_rllib.search.records import Proposal, Search, SearchTrial
from fuzzy_rllib.search.tuning import run_proposal
from fuzzy_rllib.sweep.identity import code_digest
from fuzzy_rllib.sweep.trial import CohortJob, run_cohort
from fuzzy_rllib.sweep.user_code import importable, named_modules
from fuzzy_rllib.sweep.variant import VariantSettings


@dataclass(frozen=True)
class UserCode:
    """The user's modules that some variants name, as they were when the sweep was planned."""

    folder: Path
    variants: list[dict[str, Any]]
    digests: dict[str, str]

    @classmethod
    def of(cls, plan: Plan, folder: Path) -> Self:
        variants = [variant.settings for variant in plan.variants]
        return cls(folder, variants, {name: code_digest(folder, [name], ()) for name in _modules(variants)})

    def named_by(self, variants: list[dict[str, Any]]) -> Self:
        digests = {name: self.digests[name] for name in _modules(variants) & self.digests.keys()}
        return replace(self, variants=variants, digests=digests)

    def check(self) -> None:
        """Refuse an edited module, whose results would be recorded under the identity of the old one."""
        for name, digest in self.digests.items():
            if code_digest(self.folder, [name], ()) != digest:
                raise InputError(f"the module {name} was edited while the sweep ran; run the sweep again")

    def imported(self) -> AbstractContextManager[None]:
        self.check()
        return importable(self.folder, self.variants)


def train(code: UserCode, job: CohortJob, on_points: Callable[[list[CurvePoint]], None]) -> list[RunOutcome]:
    with code.imported():
        return run_cohort(job, on_points)


def try_proposal(
    code: UserCode, search: Search, proposal: Proposal, teachers: dict[int, bytes], _report: object
) -> SearchTrial:
    with code.imported():
        return run_proposal(search, proposal, teachers)


def modules_to_preload(plan: Plan) -> list[str]:
    """What a worker should import ahead of its first cohort. Fixed controllers need no RLlib."""
    by_algorithm = {variant.settings["algorithm"]["name"]: variant.settings for variant in plan.variants}
    configs = [VariantSettings.model_validate(each).algorithm.config for each in by_algorithm.values()]
    return [__name__, *(config.partition(":")[0] for config in configs if config)]


def _modules(variants: list[dict[str, Any]]) -> set[str]:
    return {name for settings in variants for name in named_modules(settings)}
