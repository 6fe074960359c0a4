"""What a sweep asks of a worker."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import Plan, RunOutcome
from fuzzy_rllib.running.trial import CohortJob, OnPoints, run_cohort
from fuzzy_rllib.search.records import Proposal, Search, SearchTrial
from fuzzy_rllib.search.tuning import run_proposal
from fuzzy_rllib.sweep.identity import code_files, file_digest
from fuzzy_rllib.sweep.user_code import importable, named_modules
from fuzzy_rllib.sweep.variant import VariantSettings


@dataclass(frozen=True)
class UserCode:
    """The user's modules that some variants name, as they were when the sweep was planned."""

    folder: Path
    variants: list[dict[str, Any]]
    digests: dict[tuple[str, ...], dict[Path, str]]
    """By the modules that a variant names, the digest of each file that they reach."""

    @classmethod
    def of(cls, plan: Plan, folder: Path) -> Self:
        variants = [variant.settings for variant in plan.variants]
        digests = {}
        for modules, settings in {_modules(settings): settings for settings in variants}.items():
            with (
                redirect_stdout(io.StringIO()),
                importable(folder, [settings]),
            ):  # planning has shown its output
                digests[modules] = {path: file_digest(path) for path in code_files(folder, settings).values()}
        return cls(folder, variants, digests)

    def at(self, place: Callable[[Path], Path]) -> Self:
        """The same code, by the paths that `place` gives for its folder and files."""
        digests = {
            modules: {place(path): digest for path, digest in files.items()}
            for modules, files in self.digests.items()
        }
        return replace(self, folder=place(self.folder), digests=digests)

    def named_by(self, variants: list[dict[str, Any]]) -> Self:
        digests = {modules: self.digests.get(modules, {}) for modules in map(_modules, variants)}
        return replace(self, variants=variants, digests=digests)

    def check(self) -> None:
        """Refuse an edited module, whose results would be recorded under the identity of the old one."""
        for digests in self.digests.values():
            for path, digest in digests.items():
                if not path.is_file() or file_digest(path) != digest:
                    raise InputError(
                        f"the module {path.stem} was edited while the sweep ran; run the sweep again"
                    )

    def imported(self) -> AbstractContextManager[None]:
        self.check()
        return importable(self.folder, self.variants)


def train(code: UserCode, job: CohortJob, on_points: OnPoints) -> list[RunOutcome]:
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
    for_tracing = "torch._dynamo"
    return [__name__, for_tracing, *(config.partition(":")[0] for config in configs if config)]


def _modules(settings: dict[str, Any]) -> tuple[str, ...]:
    return tuple(named_modules(settings))
