"""`evaluate`: a bundle's score on its test episodes, on a changed plant, or across a plant parameter."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fuzzy_rllib.analysis.playing import Episodes
from fuzzy_rllib.cohort.streams import reporting_scenarios
from fuzzy_rllib.deploy.loading import load_policy
from fuzzy_rllib.deploy.manifest import Manifest
from fuzzy_rllib.deploy.output import check_file, write_file
from fuzzy_rllib.deploy.plant import Plant, episode_count, mean, own_plants
from fuzzy_rllib.deploy.wording import action_names
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import Table


def evaluate(
    bundle: str | Path,
    *,
    condition: str | None = None,
    changes: Mapping[str, Any] | None = None,
    env: str | None = None,
    vary: tuple[str, Sequence[Any]] | None = None,
    episodes: int | None = None,
    plot: str | Path | None = None,
    trajectories: str | Path | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Run the bundle's `policy.onnx` in closed loop. Every row meets the same reset seeds.

    Args:
        condition: One of the bundle's conditions; by default all of them.
        changes: Environment keywords, laid over each condition's.
        env: Another Gymnasium id with the same spaces. It starts without the bundle's keywords.
        vary: A keyword and the values to give it in turn.
        episodes: How many; by default the recorded test episodes, which more of them extend.
        plot: A .png, .svg or .pdf file for the scores across `vary`.
        trajectories: A .csv file for every step of every episode.
        overwrite: Replace those files if they exist.

    Returns:
        A row per condition and value, with each metric's mean under `metrics` and its values under
        `episodes`. Where nothing was changed, `reproduced` says if the means equal the recorded ones exactly.
    """
    if plot is not None and vary is None:
        raise InputError("--plot draws the score across a parameter, so it needs --vary, such as m=0.5:3:11.")
    check_file(plot, (".png", ".svg", ".pdf"), overwrite)
    check_file(trajectories, (".csv",), overwrite)
    policy = load_policy(bundle)
    manifest = policy.manifest
    if env is not None and condition is None:
        keywords: dict[str, dict[str, Any]] = {"default": {}}
    else:
        names = manifest.conditions if condition is None else [condition]
        keywords = {name: manifest.condition(name)[1].keywords for name in names}
    recorded_seeds = manifest.condition(None)[1].test.reset_seeds
    count = episode_count(episodes, len(recorded_seeds))
    reset_seeds = [
        *recorded_seeds,
        *reporting_scenarios(manifest.provenance.seed, count)[len(recorded_seeds) :],
    ]
    points = [{vary[0]: value} for value in np.asarray(vary[1], dtype=object).tolist()] if vary else [{}]
    if not points:
        raise InputError("--vary needs at least one value.")

    rows, steps = [], []
    with own_plants(env or manifest.environment.id):
        cases = [(name, dict(changes or {}) | point) for name in keywords for point in points]
        plants = [Plant(manifest, keywords[name] | changed, env) for name, changed in cases]  # all fit, first
        for (name, changed), plant in zip(cases, plants, strict=True):
            played = plant.play(policy.act, reset_seeds[:count], trajectories is not None)
            means = {metric: mean(values) for metric, values in played.metrics.items()}
            as_recorded = not changed and env is None and count == len(recorded_seeds)
            recorded = manifest.conditions[name].test.scores if as_recorded else None
            rows.append(
                {"condition": name, "changes": changed, "metrics": means, "episodes": played.metrics}
                | {"recorded": recorded, "reproduced": recorded and recorded == means}
            )
            labels = {"condition": name} | ({vary[0]: changed[vary[0]]} if vary else {})
            steps += _steps(manifest, labels, reset_seeds, played)

    if trajectories is not None:
        from fuzzy_rllib.answers.tables import as_csv

        text = as_csv({name: [cell for table in steps for cell in table[name]] for name in steps[0]})
        write_file(trajectories, text.encode("ascii" if text.isascii() else "utf-8-sig"))
    if plot is not None and vary is not None:
        from fuzzy_rllib.report.robustness import robustness_plot

        write_file(plot, robustness_plot(manifest, vary[0], rows, Path(plot).suffix.lower()[1:]))
    return rows


def _steps(
    manifest: Manifest, labels: dict[str, Any], reset_seeds: list[int], played: Episodes
) -> list[Table]:
    """A table for each kept episode: the observation that was acted on, the action, and the reward for it."""
    spaces, tables = manifest.spaces, []
    for episode, (obs, actions, rewards) in enumerate(
        zip(played.obs, played.actions, played.rewards, strict=True)
    ):
        constants = [*labels.items(), ("episode", episode), ("reset_seed", reset_seeds[episode])]
        columns = [(name, [value] * len(obs)) for name, value in constants]
        columns += [("step", list(range(len(obs))))]
        columns += zip((entry.name for entry in spaces.inputs), obs.T.tolist(), strict=True)
        columns += zip(action_names(spaces.actions), np.atleast_2d(actions.T).tolist(), strict=True)
        if spaces.actions.kind == "discrete" and spaces.actions.values:
            columns += [
                ("action value", np.take(spaces.actions.values, actions - spaces.actions.start).tolist())
            ]
        table: Table = {}
        for name, cells in [*columns, ("reward", rewards.tolist())]:
            table[f"{name} ({len(table) + 1})" if name in table else name] = cells  # an input may be `step`
        tables.append(table)
    return tables
