"""The report as one HTML page that needs no other file, and its tables and figures as files of their own."""

import shlex
from collections import Counter
from dataclasses import dataclass

from fuzzy_rllib.answers import tables
from fuzzy_rllib.answers.overview import Overview
from fuzzy_rllib.deploy.recording import RULES
from fuzzy_rllib.deploy.wording import RuleListing
from fuzzy_rllib.report import html, style
from fuzzy_rllib.report.sections import sections
from fuzzy_rllib.report.studies import Exhibit
from fuzzy_rllib.tracking import layout


@dataclass(frozen=True)
class _Rendered:
    exhibit: Exhibit
    stem: str
    """Of its files' names."""
    files: dict[str, bytes]
    """By suffix: `svg`, `csv`, `tex`."""


def report_files(overview: Overview) -> dict[str, bytes]:
    """The page, every table and every figure, by path."""
    taken: Counter[str] = Counter()
    with style.drawing():
        rendered = {
            heading: [_render(exhibit, _stem(exhibit.name, taken)) for exhibit in exhibits]
            for heading, exhibits in sections(overview).items()
        }
    files = {
        f"{layout.FIGURES if suffix == 'svg' else layout.TABLES}/{each.stem}.{suffix}": content
        for section in rendered.values()
        for each in section
        for suffix, content in each.files.items()
    }
    return files | {layout.REPORT: _html(overview, rendered).encode()}


def _stem(name: str, taken: Counter[str]) -> str:
    """Users' names can meet in one file name, also by case alone. No safe name has a `+`."""
    stem = layout.safe_name(name.replace(" ", "_"))
    taken[stem.casefold()] += 1
    return stem if (count := taken[stem.casefold()]) == 1 else f"{stem}+{count}"


def _render(exhibit: Exhibit, stem: str) -> _Rendered:
    files = {"svg": style.as_svg(exhibit.figure)} if exhibit.figure else {}
    if exhibit.table:
        text = tables.as_csv(exhibit.table)
        files["csv"] = text.encode(
            "ascii" if text.isascii() else "utf-8-sig"
        )  # Excel needs the mark for accents
        files["tex"] = tables.as_latex(exhibit.table).encode()
    without_figure = Exhibit(exhibit.name, exhibit.title, exhibit.caption, table=exhibit.table)  # frees it
    return _Rendered(without_figure, stem, files)


def _html(overview: Overview, rendered: dict[str, list[_Rendered]]) -> str:
    sweep = overview.sweep
    overrides = [word for override in sweep.plan.overrides for word in ("--set", override)]
    return html.render(
        "report.html",
        overview=overview,
        plan=sweep.plan,
        sections={heading: section for heading, section in rendered.items() if section},
        rules=_winners_rules(overview),
        command=shlex.join(["fuzzy-rllib", "run", "sweep.yaml", *overrides]),
        software=list(dict.fromkeys(run.software for run in sweep.runs() if run.software)),
        environments=list(dict.fromkeys(variant.settings["env"]["id"] for variant in sweep.plan.variants)),
    )


def _winners_rules(overview: Overview) -> RuleListing | None:
    if overview.winner is None or overview.winner.run.rules is None:
        return None
    return overview.sweep.parsed(overview.winner.run, RULES, RuleListing.model_validate_json)
