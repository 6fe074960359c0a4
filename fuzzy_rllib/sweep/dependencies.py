"""Which variants need which others first: a student its teacher, an ablation its parent's search."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import Plan, Variant
from fuzzy_rllib.sweep.expansion import Draft, one_variant
from fuzzy_rllib.sweep.inspection import Inspected, same_spaces
from fuzzy_rllib.sweep.problems import listed, problem, where_is


def find_teachers(drafts: Sequence[Draft], inspected: Mapping[str, Inspected]) -> dict[str, str]:
    """Each student's teacher. A student that is itself a teacher comes before its own students."""
    by_name = {draft.name: draft for draft in drafts}
    teachers: dict[str, str] = {}
    needs: TopologicalSorter[str] = TopologicalSorter()
    for draft in drafts:
        if draft.parent is not None and by_name[draft.parent].search:
            needs.add(draft.name, draft.parent)
        if (name := inspected[draft.name].settings.algorithm.teacher_variant()) is not None:
            teacher = by_name.get(name) or one_variant(name, drafts, _teacher_line(draft))
            _check_teacher(draft, teacher, inspected)
            teachers[draft.name] = teacher.name
            needs.add(draft.name, teacher.name)
    try:
        return {name: teachers[name] for name in needs.static_order() if name in teachers}
    except CycleError as error:
        circle = error.args[1][::-1]
        message = f"the teachers form a circle: {' needs '.join(f'`{name}`' for name in circle)}."
        raise problem(_teacher_line(by_name[circle[0]]), message) from None


def _check_teacher(student: Draft, teacher: Draft, inspected: Mapping[str, Inspected]) -> None:
    pair = f"`{student.name}` learns from `{teacher.name}`"
    if missing := sorted(set(student.seeds) - set(teacher.seeds)):
        message = f"{pair} seed by seed, but the teacher lacks the seeds {listed(missing)}."
        raise problem(_teacher_line(student), message)
    learning, teaching = inspected[student.name], inspected[teacher.name]
    if not same_spaces(learning.task, teaching.task):
        message = f"{pair}, whose environment has other observations or actions."
        raise problem(_teacher_line(student), message)
    algorithm, policy = learning.settings.algorithm, learning.settings.policy
    try:
        algorithm.check_teacher(
            learning.task, policy, teaching.settings.policy, teaching.settings.algorithm.name
        )
    except InputError as error:
        raise problem(_teacher_line(student), f"{pair}: {error}") from error


def _teacher_line(draft: Draft) -> str:
    return where_is(draft.layer, ("algorithm", "teacher")) or draft.where


def undecided(plan: Plan) -> set[str]:
    """The variants whose settings are placeholders, because their own or their parent's search is open."""
    searching = _open_searches(plan)
    return {variant.name for variant in plan.variants if searching & {variant.name, variant.parent}}


def ready_searches(plan: Plan) -> list[Variant]:
    """The variants whose search is open and waits for no other."""
    by_name = {variant.name: variant for variant in plan.variants}
    searching = _open_searches(plan)

    def waits(variant: Variant) -> bool:
        if variant.parent in searching or variant.teacher in searching:
            return True
        return variant.teacher is not None and waits(by_name[variant.teacher])

    return [variant for variant in plan.variants if variant.name in searching and not waits(variant)]


def _open_searches(plan: Plan) -> set[str]:
    return {variant.name for variant in plan.variants if variant.search and not variant.search.winner}
