"""Checks a variant against its real environment, and measures its policy, before anything is trained."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import gymnasium

from fuzzy_rllib.analysis import registry as analyses
from fuzzy_rllib.envs.describing import describe
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import MAX_RULES, PolicySettings
from fuzzy_rllib.sweep.expansion import Draft
from fuzzy_rllib.sweep.identity import code_digest
from fuzzy_rllib.sweep.problems import Location, problem, unknown, where_is
from fuzzy_rllib.sweep.user_code import named_modules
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


class Inspector:
    """Builds each distinct environment and policy once, however many variants share it.

    The user's modules must be importable while it works.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tasks: dict[str, Task] = {}
        self._sizes: dict[tuple[str, str], tuple[int | None, int]] = {}
        self._code: dict[tuple[str, ...], str] = {}

    def inspect(self, draft: Draft, settings: VariantSettings) -> Inspected:
        @contextmanager
        def blaming(*location: str) -> Iterator[None]:
            try:
                yield
            except InputError as error:
                raise _in_variant(draft, location, str(error)) from error

        with blaming("env", "id"):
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
        return Inspected(settings, task, rules, parameters, self._code_digest(settings))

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

    def _code_digest(self, settings: VariantSettings) -> str:
        named = named_modules({"env": {"id": settings.env.id}, "policy": {"name": settings.policy.name}})
        key = (settings.env.id, *named)
        if key not in self._code:
            entry_point = gymnasium.registry[settings.env.id.rpartition(":")[2]].entry_point
            module = entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")
            self._code[key] = code_digest(self._folder, named, [module.partition(":")[0]])
        return self._code[key]


def _in_variant(draft: Draft, location: Location, message: str) -> InputError:
    opening = "\n".join(message.splitlines()[:2])  # the user's own code may have much more to say
    return problem(where_is(draft.layer, location) or draft.where, f"variant `{draft.name}`: {opening}")
