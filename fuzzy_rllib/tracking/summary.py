"""The summary run and the experiment's description: a sweep's answer, where MLflow's UI shows it first."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib.metadata import version

from fuzzy_rllib.answers.tables import markdown_text
from fuzzy_rllib.records import CurvePoint, Variant
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.arranging import Arrangement, withdraw_answer
from fuzzy_rllib.tracking.backend import Entry, Value
from fuzzy_rllib.tracking.reading import StoredRun, StoredSweep
from fuzzy_rllib.tracking.recording import curve_values, score_values

_MOST_CHARACTERS = 4000  # a description ends at 5,000


def is_answered(sweep: StoredSweep) -> bool:
    """Whether the summary run holds the answer to the runs as they are now."""
    return sweep.experiment.summary.tags.get(layout.ANSWERED_BY) == version("fuzzy-rllib")


def log_answer(
    sweep: StoredSweep,
    verdict: Sequence[str],
    files: Mapping[str, bytes],
    winner: StoredRun | None,
    colours: Mapping[str, str],
) -> None:
    """Store the report and its tables, mark the winner, and give each variant's group its seeds' means."""
    experiment, summary = sweep.experiment, sweep.experiment.summary
    withdraw_answer(experiment)
    experiment.log(summary, tags={layout.ANSWERED_BY: layout.UNSETTLED})
    experiment.artifacts(summary).write(files)

    arrangement = Arrangement(experiment, sweep.plan)
    with experiment.backend.together():
        for variant in sweep.plan.variants:
            _show_means(sweep, variant, arrangement.group(variant), colours[variant.name])
    if winner:
        group = arrangement.group(sweep.variant(winner.variant))
        for entry in (experiment.entries("run")[winner.identity], group):
            experiment.log(entry, tags={layout.WINNER: "true"})
    description = _description(sweep, verdict, winner)
    experiment.tag(layout.SCORES_VIEW, _scores_view(sweep))
    experiment.tag(layout.DESCRIPTION, description)
    experiment.log(
        summary, tags={layout.DESCRIPTION: description, layout.ANSWERED_BY: version("fuzzy-rllib")}
    )


def _show_means(sweep: StoredSweep, variant: Variant, group: Entry, colour: str) -> None:
    experiment, tags = sweep.experiment, {layout.COLOUR: colour}
    if layout.SHOWN not in group.tags and all(run.scored for run in sweep.runs(variant.name)):
        experiment.drop_metrics(group)
        experiment.log(group, metrics=_means(sweep, variant), tags=tags | {layout.SHOWN: layout.DONE})
    experiment.log(group, tags=tags)


def _description(sweep: StoredSweep, verdict: Sequence[str], winner: StoredRun | None) -> str:
    """Markdown. The UI shows its first line until it is unfolded, so the winner and the links go there."""
    page = partial(layout.ui_page, sweep.experiment_id)
    first_line = [
        markdown_text(f"Winner: {winner.variant}, seed {winner.seed}") if winner else "No winner",
        f"[Report]({page(f'/{sweep.summary_run_id}/artifacts/{layout.REPORT}')})",
        *([f"[Best run]({page(f'/{winner.run_id}')})"] if winner else []),
        f"[Scores and seeds]({page(with_scores=True)})",
    ]
    description = " · ".join(first_line)
    for sentence in map(markdown_text, verdict):
        if len(description) + len(sentence) > _MOST_CHARACTERS:
            return f"{description}\n\nThe report has the rest."
        description += f"\n\n{sentence}"
    return description


def _scores_view(sweep: StoredSweep) -> str:
    """A saved view of the table of runs, with the scores as its columns."""
    select = sweep.plan.select
    conditions = sweep.variant(select.variants[0]).conditions
    scores = [layout.key(layout.TEST, condition, select.metric) for condition in conditions]
    return json.dumps({"selectedColumns": [f"metrics.`{key}`" for key in (*scores, "rules", "parameters")]})


def _means(sweep: StoredSweep, variant: Variant) -> Iterator[Value]:
    runs = sweep.runs(variant.name)
    scores = {
        condition: {metric: _mean([run.score(condition, metric) for run in runs]) for metric in metrics}
        for condition, metrics in runs[0].test.items()
    }
    yield from score_values(layout.TEST, scores)
    for name in ("rules", "parameters"):
        yield name, _mean([getattr(run, name) for run in runs]), 0
    means = [
        CurvePoint(
            seed=0,
            env_steps=round(_mean([point.env_steps for point in points])),
            updates=round(_mean([point.updates for point in points])),
            values={name: _mean([point.values.get(name) for point in points]) for name in points[0].values},
        )
        for points in zip(*map(_validations, sweep.curves(variant.name).values()), strict=False)
    ]
    yield from curve_values(means)


def _validations(curve: list[CurvePoint]) -> list[CurvePoint]:
    """Every seed is validated at the same moments, which is not so for the other points."""
    return [point for point in curve if any(name.startswith("validation/") for name in point.values)]


def _mean(values: Sequence[float | None]) -> float:
    """NaN, which is not logged, if any seed lacks the value."""
    return sum(math.nan if value is None else value for value in values) / len(values)
