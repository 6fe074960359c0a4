"""Checks a variant against its real environment, and measures its policy, before anything is trained."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fuzzy_rllib.analysis import registry as analyses
from fuzzy_rllib.envs.describing import describe
from fuzzy_rllib.envs.probing import seeding_warning
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import MAX_RULES, PolicySettings
from fuzzy_rllib.sweep.expansion import Draft
from fuzzy_rllib.sweep.identity import code_digest, code_files
from fuzzy_rllib.sweep.problems import Location, problem, unknown, where_is
from fuzzy_rllib.sweep.user_code import importable, named_modules
from fuzzy_rllib.sweep.variant import VariantSettings


@dataclass(frozen=True)
class Inspected:
    settings: VariantSettings
    task: Task
    rules: int | None
    parameters: int
    code: str
    """Digest of the user's modules."""


def same_spaces(first: Task, second: Task) -> bool:
    return (first.obs_dim, first.actions, first.links) == (second.obs_dim, second.actions, second.links)


class Inspector(ExitStack):
    """Builds an environment or a policy once for all the variants in a row that share it.

    Only one variant's modules are imported at a time, as in a worker: two may register the same id.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.warnings: dict[str, None] = {}
        self._folder = folder
        self._modules: list[str] | None = None
        self._tasks: dict[str, Task] = {}
        self._sizes: dict[tuple[str, str], tuple[int | None, int]] = {}
        self._code: dict[str, str] = {}

    def inspect(self, draft: Draft, settings: VariantSettings) -> Inspected:
        @contextmanager
        def blaming(*location: str) -> Iterator[None]:
            try:
                yield
            except InputError as error:
                raise _in_variant(draft, location, str(error)) from error

        names = {"env": {"id": settings.env.id}, "policy": {"name": settings.policy.name}}
        with blaming("env", "id"):
            self._import_for(names)
            task = self._task(settings.env)
        for condition, keywords in settings.evaluation.conditions.items():
            with blaming("evaluation", "conditions", condition):
                if not same_spaces(task, self._task(settings.env.under(keywords))):
                    raise InputError(f"the condition `{condition}` changes the observations or the actions.")
        with blaming("evaluation", "checkpoint_metric"):
            if (metric := settings.evaluation.checkpoint_metric) not in task.metrics:
                raise InputError(unknown("metric", metric, task.metrics))
        with blaming("policy"):
            rules, parameters = self._size(settings.policy, task)
        with blaming("algorithm", "name"):
            settings.algorithm.check(task, settings.policy)
        with blaming("evaluation", "analyses"):
            has_teacher = settings.algorithm.teacher_variant() is not None
            analyses.check(settings.evaluation.analyses, task, settings.policy, has_teacher)
        if (env_id := settings.env.id) not in self._code:
            with blaming("env", "id"):
                self._code[env_id] = code_digest(code_files(self._folder, names))
            if ":" in env_id and (warning := seeding_warning(settings.env)):
                self.warnings[warning] = None
        return Inspected(settings, task, rules, parameters, self._code[env_id])

    def _import_for(self, names: dict[str, Any]) -> None:
        if named_modules(names) != self._modules:
            self.close()
            self._modules, self._tasks, self._sizes, self._code = named_modules(names), {}, {}, {}
            self.enter_context(importable(self._folder, [names]))

    def _task(self, env: EnvSettings) -> Task:
        key = env.model_dump_json()
        if key not in self._tasks:
            self._tasks[key] = describe(env)
        return self._tasks[key]

    def _size(self, policy: PolicySettings, task: Task) -> tuple[int | None, int]:
        key = policy.model_dump_json(), task.model_dump_json()
        if key not in self._sizes:
            policy.check(task)
            rules = policy.rule_count(task)
            if rules is not None and rules > MAX_RULES:
                raise InputError(f"the policy has {rules:,} rules and the limit is {MAX_RULES:,}. Use fewer.")
            self._sizes[key] = rules, policy.parameters_in(policy.outline(task))
        return self._sizes[key]


def _in_variant(draft: Draft, location: Location, message: str) -> InputError:
    opening = "\n".join(message.splitlines()[:2])  # the user's own code may have much more to say
    return problem(where_is(draft.layer, location) or draft.where, f"variant `{draft.name}`: {opening}")
