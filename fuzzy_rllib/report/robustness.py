"""A bundle's scores across the values of one plant parameter."""

import io
from typing import Any

import numpy as np

from fuzzy_rllib.deploy.manifest import Manifest
from fuzzy_rllib.report import style


def robustness_plot(manifest: Manifest, keyword: str, rows: list[dict[str, Any]], file_format: str) -> bytes:
    """A panel per metric and a line per condition, from the rows of `evaluate`."""
    metrics = sorted(rows[0]["episodes"], key=lambda metric: metric != manifest.objective.metric)
    colours = style.colours(list(dict.fromkeys(row["condition"] for row in rows)))
    numeric = all(isinstance(row["changes"][keyword], int | float) for row in rows)
    if numeric:  # or a list that was typed in another order would draw a zigzag
        rows = sorted(rows, key=lambda row: row["changes"][keyword])
    with style.drawing():
        figure, panels = style.panels(len(metrics), height=2.6)
        for axes, metric in zip(panels, metrics, strict=True):
            for condition, colour in colours.items():
                own = [row for row in rows if row["condition"] == condition]
                values = [row["changes"][keyword] for row in own]
                x = values if numeric else list(map(str, values))
                scores = np.transpose([row["episodes"][metric] for row in own])
                style.band(axes, x, scores, colour, marker="o", markersize=3)
            axes.set(title=metric, xlabel=keyword)
        episodes = len(rows[0]["episodes"]["return"])
        figure.suptitle(f"{manifest.provenance} (means of {episodes} episodes, with 95% intervals)")
        if len(colours) > 1:
            style.legend(figure, colours)
        image = io.BytesIO()
        figure.savefig(image, format=file_format, dpi=144)
    return image.getvalue()
