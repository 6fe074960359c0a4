"""What `run` shows on standard error: live bars on a terminal, plain lines elsewhere."""

import statistics
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Self

import rich.progress
from rich.console import Console
from rich.table import Column

from fuzzy_rllib.answers.tables import printable
from fuzzy_rllib.answers.wording import counted, number
from fuzzy_rllib.records import CurvePoint, Plan, RunOutcome, Selection, Variant
from fuzzy_rllib.running.cohorts import Cohort
from fuzzy_rllib.search.ranking import winner
from fuzzy_rllib.search.records import SearchTrial
from fuzzy_rllib.sweep.problems import shown
from fuzzy_rllib.tracking.credentials import hide

_HEARTBEAT_SECONDS = 30  # between lines about unfinished variants, where there are no bars
_SEEDS_SHOWN = 10


@dataclass
class _VariantState:
    runs: int
    ended: int = 0
    bar: rich.progress.TaskID | None = None
    shares: dict[int, float] = field(default_factory=dict)  # by seed, from 0 to 1
    scores: dict[int, float] = field(default_factory=dict)  # by seed, the latest validation score


class Progress:
    """One bar for the sweep and one for each thing under way. What has ended becomes a lasting line."""

    def __init__(self, select: Selection, quiet: bool = False) -> None:
        self.trained = self.evaluated = self.trials = 0
        self._metric = select.metric
        self._console = Console(stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False)
        self._bars = rich.progress.Progress(
            _text_column("{task.description}"),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeElapsedColumn(),
            _text_column("{task.fields[note]}"),
            console=self._console,
            refresh_per_second=4,
            transient=True,
            redirect_stdout=False,
            disable=quiet or not self._console.is_interactive,
        )
        self._whole = self._bars.add_task("all runs", total=None, note="starting")
        self._expected: Counter[str] = Counter()
        self._ended = self._total = 0
        self._states: dict[str, _VariantState] = {}  # of the variants under way
        self._search_bars: dict[str, rich.progress.TaskID] = {}
        self._started = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:  # rich would print an empty line
            self._bars.stop()

    def say(self, line: str, style: str = "") -> None:
        self._last_line = time.monotonic()
        minutes, seconds = divmod(round(self._last_line - self._started), 60)
        self._console.print(f"{minutes:3}:{seconds:02}  {printable(hide(line))}", style=style, soft_wrap=True)

    def warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            self.say(f"Warning: {warning}", "yellow")

    def open(self, plan: Plan, missing: list[Cohort], workers: int) -> None:
        """Say what there is to do."""
        for cohort in missing:
            self._expected[cohort.variant.name] += len(cohort.runs)
        runs = sum(len(variant.runs) for variant in plan.variants)
        lacking = self._total = self._expected.total()
        if not missing:
            self.say(f"{plan.name}: nothing to train; {counted(runs, 'run')} done before")
            return
        unscored = sum(len(cohort.runs) for cohort in missing if cohort.evaluate_only)
        counts = {
            "to train": lacking - unscored,
            "to evaluate again": unscored,
            "done before": runs - lacking,
        }
        tasks = ", ".join(f"{counted(count, 'run')} {task}" for task, count in counts.items() if count)
        self.say(f"{plan.name}: {tasks}; {counted(workers, 'worker')}")

    def expect(self, variant: Variant, runs: int) -> None:
        """Correct a variant's count, now that its search and its twins have ended."""
        self._total += runs - self._expected[variant.name]
        self._expected[variant.name] = runs

    def begin(self, cohort: Cohort) -> None:
        state = self._state(cohort.variant)
        if any(seed in state.shares for seed in cohort.seeds):
            self.say(f"{cohort.variant.name}: a worker died; starting {_seeds(cohort.seeds)} again", "yellow")
        state.shares |= dict.fromkeys(cohort.seeds, 0.0)
        if state.bar is None:
            state.bar = self._bars.add_task(cohort.variant.name, total=state.runs, note="")

    def advance(self, cohort: Cohort, points: list[CurvePoint]) -> None:
        state = self._states[cohort.variant.name]
        for point in points:
            state.shares[point.seed] = min(1.0, point.env_steps / max(1, cohort.env_steps))
            if (score := point.values.get(f"validation/{self._metric}")) is not None:
                state.scores[point.seed] = score
        self._redraw(state)
        if self._bars.disable and time.monotonic() - self._last_line >= _HEARTBEAT_SECONDS:
            under_way = [
                f"{name} {sum(state.shares.values()) / state.runs:.0%}"
                for name, state in self._states.items()
            ]
            self.say(f"{self._count()}; under way: {', '.join(under_way)}")

    def finish(self, variant: Variant, outcomes: list[RunOutcome]) -> None:
        state = self._state(variant)
        troubled: dict[str, list[int]] = defaultdict(list)
        for outcome in outcomes:
            state.shares[outcome.seed] = 1.0
            if outcome.failure:
                troubled[f"failed: {outcome.failure.reason}"].append(outcome.seed)
            elif outcome.training and outcome.training.status == "diverged":
                troubled[f"diverged: {outcome.training.reason}"].append(outcome.seed)
            self.trained += outcome.training is not None
            self.evaluated += outcome.training is None and outcome.failure is None
        state.ended += len(outcomes)
        self._ended += len(outcomes)
        for trouble, seeds in troubled.items():
            self.say(f"{variant.name}, {_seeds(seeds)}, {trouble}", "red")
        self._redraw(state)
        if state.ended == state.runs:
            del self._states[variant.name]
            if state.bar is not None:
                self._bars.remove_task(state.bar)
            self.say(f"{variant.name} ended; {self._count()}")

    def begin_search(self, variant: Variant, trials: list[SearchTrial]) -> None:
        assert variant.search
        total = variant.search.trials
        self.say(f"{variant.name}: searching; {total - len(trials)} of {counted(total, 'trial')} to try")
        bar = self._bars.add_task(f"{variant.name}: search", total=total, completed=len(trials), note="")
        self._search_bars[variant.name] = bar

    def tried(self, variant: Variant, trials: list[SearchTrial]) -> None:
        """`trials` ends with the one that has just ended."""
        assert variant.search
        trial, best = trials[-1], winner(variant.search, trials)
        self.trials += 1
        result = f"{trial.status}: {trial.reason}" if trial.score is None else f"scored {number(trial.score)}"
        style = {"finished": "", "stopped": "dim", "failed": "yellow"}[trial.status]
        self.say(f"{variant.name}, trial {trial.number} ({_values(trial)}) {result}", style)
        note = f"best {variant.search.metric} {number(best.score)}" if best else ""
        self._bars.update(self._search_bars[variant.name], completed=len(trials), note=note)
        self._redraw_whole()

    def end_search(self, variant: Variant, best: SearchTrial | None) -> None:
        self._bars.remove_task(self._search_bars.pop(variant.name))
        if best:
            self.say(f"{variant.name}: trial {best.number} wins ({_values(best)})", "bold")

    def publishing(self) -> None:
        self._bars.update(self._whole, note="writing the report")

    def _state(self, variant: Variant) -> _VariantState:
        return self._states.setdefault(variant.name, _VariantState(self._expected[variant.name]))

    def _count(self) -> str:
        return f"{self._ended} of {self._total} runs"

    def _redraw(self, state: _VariantState) -> None:
        if state.bar is not None:
            scores = list(state.scores.values())
            note = f"validation {self._metric} {number(statistics.fmean(scores))}" if scores else ""
            self._bars.update(state.bar, completed=sum(state.shares.values()), note=note)
        self._redraw_whole()

    def _redraw_whole(self) -> None:
        unended = sum(sum(state.shares.values()) - state.ended for state in self._states.values())
        self._bars.update(self._whole, total=self._total, completed=self._ended + unended, note=self._count())


def _text_column(template: str) -> rich.progress.TextColumn:
    return rich.progress.TextColumn(template, markup=False, table_column=Column(no_wrap=True, max_width=40))


def _values(trial: SearchTrial) -> str:
    return ", ".join(f"{key}={shown(value)}" for key, value in trial.values.items())


def _seeds(seeds: list[int]) -> str:
    if len(seeds) > _SEEDS_SHOWN:
        return f"{len(seeds)} seeds"
    return f"seed{'s' * (len(seeds) > 1)} {' '.join(map(str, seeds))}"
