"""A search's history, importances and Pareto front, and what its winner scored on seeds it had never met."""

import json
from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fuzzy_rllib.answers.tables import table_of
from fuzzy_rllib.answers.tuning import search_notes, search_table
from fuzzy_rllib.report import style
from fuzzy_rllib.report.studies import Exhibit
from fuzzy_rllib.search.ranking import pareto_front
from fuzzy_rllib.search.records import Search, SearchTrial

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredSweep

_BLUE = style.PALETTE[0]


def searches(sweep: "StoredSweep") -> Iterator[Exhibit]:
    if table := search_table(sweep):
        caption = (
            "The tuning score is the best of many tries, so it flatters. The test score comes from retraining"
            " the winner on the sweep's own seeds. A positive drop means that it did worse there."
        )
        if "retrained curve" in table:
            caption += " A search that scores the whole learning curve is set against the retrained curves."
        caption = " ".join([caption, *search_notes(sweep)])
        yield Exhibit("search-drop", "From tuning to test", caption, table=table)
    for variant in sweep.plan.variants:
        if variant.search and (trials := sweep.search_trials(variant.search)):
            yield _exhibit(variant.name, variant.search, trials)


def _exhibit(variant: str, search: Search, trials: list[SearchTrial]) -> Exhibit:
    from fuzzy_rllib.search.optimiser import importances  # only a sweep with a search pays for Optuna

    shares = importances(search, trials)
    sized = [trial for trial in trials if trial.score is not None and trial.rules]
    sizes_differ = len({trial.rules for trial in sized}) > 1
    figure, panels = style.panels(1 + bool(shares) + sizes_differ, height=max(3.0, 0.8 + 0.25 * len(shares)))
    _draw_history(panels[0], search, trials)
    caption = (
        "Dots are finished trials and the star is the winner. Rings were stopped early, and show their last"
        " score; crosses failed."
    )
    if shares:
        panels[1].barh(range(len(shares)), list(shares.values()), color=_BLUE, height=0.6)
        panels[1].set_yticks(range(len(shares)), map(style.shortened, shares))
        panels[1].invert_yaxis()
        panels[1].grid(axis="y", visible=False)
        panels[1].set(title="Importance", xlabel="share (PED-ANOVA)")
        caption += (
            " Importance is what sets the best quarter of the trials apart, so a setting that ruined only a"
            " few can rank low. From few trials it is rough."
        )
    if sizes_differ:
        _draw_front(panels[-1], search, sized)
    front = {trial.number for trial in pareto_front(search, sized)}
    rows = (
        {"trial": trial.number, "status": trial.status, "score": trial.score, "rules": trial.rules}
        | ({"on the front": trial.number in front} if sizes_differ else {})
        | {key: _as_cell(trial.values.get(key)) for key in search.space}
        | ({"reason": trial.reason} if trial.reason else {})
        for trial in trials
    )
    return Exhibit(f"search-{variant}", f"Search for {variant}", caption, figure, table_of(rows))


def _draw_history(axes: Axes, search: Search, trials: list[SearchTrial]) -> None:
    finished = {trial.number: trial.score for trial in trials if trial.score is not None}
    stopped = {trial.number: trial.rung_scores[-1] for trial in trials if trial.status == "stopped"}
    failed = [trial.number for trial in trials if trial.status == "failed"]
    best_so_far = list(accumulate(finished.values(), max if search.direction == "max" else min))
    axes.step(list(finished), best_so_far, where="post", color=_BLUE, linewidth=1)
    axes.plot(list(finished), list(finished.values()), "o", color=_BLUE, markersize=4)
    axes.plot(list(stopped), list(stopped.values()), "o", color=style.GREY, markersize=4, fillstyle="none")
    axes.plot(failed, [0.03] * len(failed), "x", color=style.BAD, transform=axes.get_xaxis_transform())
    if search.winner:
        _star(axes, search.winner.number, search.winner.score)
    axes.xaxis.set_major_locator(MaxNLocator(nbins="auto", integer=True))
    axes.set(title="History", xlabel="trial", ylabel=_score_label(search))


def _draw_front(axes: Axes, search: Search, sized: list[SearchTrial]) -> None:
    for trials, colour, line in ((sized, style.GREY, ""), (pareto_front(search, sized), _BLUE, "-")):
        rules, scores = zip(*((trial.rules, trial.score) for trial in trials), strict=True)
        axes.step(rules, scores, f"o{line}", where="post", color=colour, markersize=4)
    if search.winner:
        _star(axes, search.winner.rules, search.winner.score)
    axes.xaxis.set_major_locator(MaxNLocator(nbins="auto", integer=True))
    axes.set(title="Pareto front", xlabel="rules", ylabel=_score_label(search))


def _score_label(search: Search) -> str:
    return f"tuning {search.metric}" + (", mean of the curve" if search.score == "curve" else "")


def _star(axes: Axes, x: Any, y: Any) -> None:
    axes.plot([x], [y], "*", color=style.PALETTE[1], markersize=13, markeredgecolor="white")


def _as_cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
