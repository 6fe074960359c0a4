"""The look of every figure. Draw inside `drawing()`, where names are text and never mathematics."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, NullFormatter
from numpy.typing import ArrayLike

from fuzzy_rllib.analysis.statistics import mean_band

WIDTH = 9.6
"""Inches: the report's column."""
MOST_VARIANTS = 48
"""More rows or lines than this cannot be read in a figure."""
INK, GREY, GOOD, BAD = "#1c2430", "#8a93a0", "#0b7a55", "#c2410c"
PALETTE = (  # the first six are Okabe and Ito's, which readers with colour blindness can tell apart
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#6b4c9a", "#8c6d31", "#444444", "#9bb300", "#b2182b", "#00a6b5"),
    *("#14286e", "#f0719b", "#2f5d1e", "#a85cf0"),
)

_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "text.color": INK,
    "font.size": 9.5,
    "svg.fonttype": "none",  # text stays text: smaller, quicker, searchable, in any script
    "svg.hashsalt": "fuzzy-rllib",  # the same data gives the same file
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e7eaee",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "lines.linewidth": 1.6,
    "legend.frameon": False,
}


@contextmanager
def drawing() -> Iterator[None]:
    """The shared style, whatever the user's own matplotlibrc says."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS)
        warnings.filterwarnings(
            "ignore", "Glyph .* missing"
        )  # the browser draws the text, with its own fonts
        yield


def panels(count: int, columns: int = 3, height: float = 2.9, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the report, with `count` axes in rows of `height` inches. `sharex` etc. pass."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(WIDTH, rows * height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def colours(names: Sequence[str]) -> dict[str, str]:
    return {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(names)}


def band(axes: Axes, x: ArrayLike, values: ArrayLike, colour: str, **line: Any) -> None:
    """The mean of `values` [seeds, len(x)] as a line, inside its 95% Student-t interval."""
    mean, half_width = mean_band(values)
    axes.fill_between(
        np.asarray(x), mean - half_width, mean + half_width, color=colour, alpha=0.15, linewidth=0
    )
    axes.plot(np.asarray(x), mean, color=colour, **line)


def legend(figure: Figure, colour_by_label: Mapping[str, str]) -> None:
    """One legend under the panels, which grows the figure by what it takes."""
    labels = [shortened(label, 100) for label in colour_by_label]
    columns = min(len(labels), 115 // (max(map(len, labels)) + 8))
    figure.set_figheight(figure.get_figheight() + 0.22 * -(-len(colour_by_label) // columns))
    lines = [Line2D([], [], color=colour, linewidth=3) for colour in colour_by_label.values()]
    figure.legend(lines, labels, loc="outside lower center", ncols=columns)


def log_scale(axes: Axes, which: Literal["x", "y"]) -> None:
    """Use this for a logarithmic axis: matplotlib's own tick labels need the mathematics that is off here."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def shortened(label: str, longest: int = 56) -> str:
    """Cut in the middle, so that a long name leaves room for the data."""
    half = longest // 2
    return label if len(label) <= longest else f"{label[: half - 1]}…{label[-half:]}"


def omission_note(variants: int) -> str:
    return (
        f" Figures show the first {MOST_VARIANTS} variants; tables have all."
        if variants > MOST_VARIANTS
        else ""
    )


def as_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(
        buffer, format="svg", dpi=144, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
    )
    return buffer.getvalue()
