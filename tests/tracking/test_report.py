import csv
import io
import json
import re
from base64 import b64decode
from collections import Counter
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import fuzzy_rllib
from fuzzy_rllib.analysis.statistics import Estimate
from fuzzy_rllib.answers import tables
from fuzzy_rllib.answers.tuning import search_notes, search_table
from fuzzy_rllib.records import CurvePoint
from fuzzy_rllib.report import studies
from fuzzy_rllib.report.curves import _draw, on_common_grid
from fuzzy_rllib.report.page import _stem
from fuzzy_rllib.report.publishing import publish
from fuzzy_rllib.report.studies import Exhibit


def stored(sweep, path):
    return sweep.experiment.artifacts(sweep.experiment.summary).read(path)


def text_in(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_the_report_is_rebuilt_from_the_store_byte_for_byte(showcase, command, tmp_path):
    page, folder = tmp_path / "new" / "report.html", tmp_path / "tables"
    assert command("report", showcase.name, "--out", page, "--tables", folder, *showcase.store.flags)[0] == 0
    assert page.read_bytes() == stored(showcase, "report.html")
    assert (folder / "compare-main.tex").read_bytes() == stored(showcase, "tables/compare-main.tex")
    expected = fuzzy_rllib.compare(showcase.name, store=showcase.store.folder)
    assert json.loads(stored(showcase, "comparison.json")) == expected


def test_the_verdict_comes_first_and_the_page_needs_no_other_file(showcase):
    page = stored(showcase, "report.html").decode()
    assert re.findall("<h2>(.*)</h2>", page) == [
        *("Verdict", "Learning curves", "Seeds", "Differences", "Size", "Ablations", "Search"),
        *("The winner's rules", "Repeat it"),
    ]
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:href|src)="(.*?)"', page))
    assert "No worse than neural, within 20 in return: fuzzy/rules=4." in page
    assert "<b>IF</b> &lt;angle&gt; is low<br>" in page
    assert "fuzzy-rllib run sweep.yaml --set &#39;algorithm.note=a b&#39;" in page


def test_a_name_stays_text_in_figures_and_tables(showcase, odd_name):
    figures = re.findall('src="data:image/svg.xml;base64,(.*?)"', stored(showcase, "report.html").decode())
    assert (
        sum(odd_name in text_in(b64decode(figure)) for figure in figures) == 4
    )  # two of curves, seeds, size
    rows = list(csv.DictReader(io.StringIO(stored(showcase, "tables/scores-return.csv").decode("utf-8-sig"))))
    assert (rows[2]["variant"], rows[2]["mean"]) == (f"'{odd_name}", "403.5")
    assert (
        r"=\textless{}img src=x\textgreater{} \textquotedbl{}é\textquotedbl{}"
        r" \$\textbackslash{}bad\$ \& {*}\_" in stored(showcase, "tables/scores-return.tex").decode()
    )


def test_a_search_shows_its_drop_history_importances_and_front(showcase):
    (row,) = csv.DictReader(io.StringIO(stored(showcase, "tables/search-drop.csv").decode("utf-8-sig")))
    assert (row["tuning score"], row["test score"], row["drop"]) == ("480.0", "403.5", "76.5")
    assert row["trials"] == "1 failed, 8 finished, 1 stopped"
    (figure,) = showcase.store.folder.rglob(f"{showcase.summary_run_id}/artifacts/figures/search-*.svg")
    assert {"History", "Importance", "Pareto front", "policy.rules"} <= set(text_in(figure.read_bytes()))


def test_a_search_on_the_curve_drops_to_the_retrained_curve(showcase):
    sweep = showcase.store.read(showcase.name)
    sweep.plan.variants[2].search.score = "curve"
    assert search_table(sweep)["drop"] == [480 - 403.5 * (1 + 2 + 3 + 4) / 16]


def test_a_drop_counts_its_seeds_and_says_when_the_trials_were_shorter(showcase):
    sweep = showcase.store.read(showcase.name)
    assert search_notes(sweep) == []
    searched = sweep.plan.variants[2]
    searched.search.while_tuning = {"algorithm": {"updates": 100}, "env": {"kwargs": {"m": 2}}}
    table = search_table(sweep)
    assert table["only while tuning"] == ["algorithm.updates=100, env.kwargs.m=2"]
    assert table["seeds"] == ["8"]
    (note,) = search_notes(sweep)
    assert note.startswith(f"The trials of {searched.name} ran with other settings")


def test_no_two_tables_share_a_file():
    taken = Counter()
    names = ["search-drop", "search-drop", "compare-a b", "compare-a_b", "compare-A_b"]
    assert [_stem(name, taken) for name in names] == [
        *("search-drop", "search-drop+2"),
        *("compare-a_b", "compare-a_b+2", "compare-A_b+3"),
    ]


def test_a_variants_group_has_the_mean_of_its_seeds(showcase):
    client = showcase.store.client
    seed = client.get_run(showcase.run("fuzzy/rules=4", 7).run_id)
    group = client.get_run(seed.data.tags["mlflow.parentRunId"])
    assert (group.info.run_name, group.data.metrics["test/default/return"]) == ("fuzzy/rules=4", 493.5)
    curve = client.get_metric_history(group.info.run_id, "validation/return")
    assert [point.value for point in curve] == [123.375, 246.75, 370.125, 493.5]
    winners = client.search_runs([showcase.experiment_id], "tags.winner = 'true'")
    assert {run.info.run_id for run in winners} == {seed.info.run_id, group.info.run_id}


def present_usage(study):
    shares = {seed: table["share"][0] for seed, table in study.tables("usage")["fuzzy"].items()}
    yield Exhibit("usage", "Rule usage", table={"seed": list(shares), "share": list(shares.values())})


def test_an_analysis_reaches_the_summary_run_and_leaves_with_its_plan(store, made_up, monkeypatch):
    monkeypatch.setattr(studies, "PRESENTERS", {"usage": f"{__name__}:present_usage", "absent": "no:such"})
    scores = [{"score": 1, "tables": {"usage": {"share": [share]}}} for share in (0.25, float("nan"))]
    sweep = made_up.sweep(store, {"fuzzy": scores})
    publish(store.read("demo"))
    assert stored(sweep, "tables/usage.csv") == b"seed,share\n0,0.25\n1,\n"

    with store.writing(sweep.plan), monkeypatch.context() as unchanged:
        unchanged.setattr(studies, "PRESENTERS", None)  # would fail if the report were drawn again
        publish(store.read("demo"))

    with store.writing(made_up.plan(made_up.variant("other"))):
        assert {file.path for file in store.client.list_artifacts(sweep.summary_run_id)} == {
            "plan.json",
            "plans",
            "sweep.yaml",
        }
        assert not store.client.search_runs([sweep.experiment_id], "tags.winner = 'true'")
    publish(store.read("demo"))
    assert b"Of 3 runs: 3 pending." in stored(sweep, "report.html")


def test_out_never_overwrites_another_kind_of_file(showcase, command, tmp_path):
    (tmp_path / "sweep.yaml").write_text("name: mine")
    status, _, error = command(
        "report", showcase.name, "--out", tmp_path / "sweep.yaml", *showcase.store.flags
    )
    assert (status, "an .html file" in error, (tmp_path / "sweep.yaml").read_text()) == (
        2,
        True,
        "name: mine",
    )


def test_a_seed_that_stopped_early_stays_in_the_mean_curve():
    whole = [CurvePoint(0, steps, 0, {"score": steps}) for steps in (10, 20, 30)]
    cut_short = [CurvePoint(1, 10, 0, {"score": 1}), CurvePoint(1, 20, 0, {"score": 2})]
    grid, values = on_common_grid([whole, cut_short], "score", "env_steps")
    np.testing.assert_array_equal(grid, [10, 20, 30])
    np.testing.assert_array_equal(values, [[10, 20, 30], [1, 2, 2]])


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text("=+-@\t\r\n \"',;a\\{}$%&é", min_size=1))
def test_no_text_becomes_a_formula_or_breaks_a_table(text):
    table = {text: [text], "mean score": [Estimate(-1.5, -2.0, -1.0)]}
    header, row = csv.reader(io.StringIO(tables.as_csv(table)))
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in (header[0], row[0]))
    assert row[1:] == ["-1.5", "-2.0", "-1.0"]
    latex_row = tables.as_latex(table).splitlines()[4].removesuffix(r" \\")
    assert re.findall(
        r"[\\{}$%&]", re.sub(r"\\[{}$%&]|\\textbackslash{}|\\textquotedbl{}|{\[}", "", latex_row)
    ) == ["&"]


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (499.96, "500"),
        (32768.0, "32,768"),
        (-0.0, "0"),
        (0.074812, "0.07481"),
        (tables.PValue(0.0504), "0.0504"),
        (Estimate(1.0, 1.0, 1.0), "1 [zero width]"),
        (None, "-"),
    ],
)
def test_how_a_cell_reads(cell, text):
    assert tables.cell_text(cell) == text


def test_a_logarithmic_axis_leaves_out_step_zero_instead_of_drawing_a_level_line_from_it():
    def curves(name):
        moments = [0, 50, 100] if name == "short" else [0, 5000, 10_000]
        return {seed: [CurvePoint(seed, at, at, {"score": at + seed}) for at in moments] for seed in (0, 1)}

    axes, colours = Figure().subplots(), {"short": "red", "long": "blue"}
    _draw(axes, SimpleNamespace(curves=curves, colours=colours), list(colours), "score", "env_steps")
    assert axes.get_xscale() == "log"
    assert [line.get_xdata().tolist() for line in axes.lines] == [[50, 100], [5000, 10_000]]
