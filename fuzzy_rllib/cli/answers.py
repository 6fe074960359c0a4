"""The commands that read a sweep: `list`, `results`, `compare`, `report` and `ui`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fuzzy_rllib.cli.options import JsonOption, StoreOption, TrackingUriOption, print_json
from fuzzy_rllib.errors import InputError

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredSweep

app = typer.Typer()

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The `name` in the sweep file.")]
CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV and nothing else.")]


@app.command("list")
def list_sweeps(
    as_json: JsonOption = False, store: StoreOption = None, tracking_uri: TrackingUriOption = None
) -> None:
    """List a store's sweeps, and how far each has come."""
    from fuzzy_rllib.answers import listing, tables

    rows = listing.list_sweeps(store=store, tracking_uri=tracking_uri)
    if as_json:
        print_json(rows)
    else:
        print(tables.as_text(listing.sweep_table(rows)) if rows else "The store holds no sweeps.")


@app.command()
def results(
    name: NameArgument,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    store: StoreOption = None,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """List a sweep's test scores: a row per run and condition."""
    from fuzzy_rllib.answers import tables
    from fuzzy_rllib.answers.results import flatten, results

    _refuse_both(as_json, as_csv)
    rows = results(name, store=store, tracking_uri=tracking_uri)
    if as_json:
        return print_json(rows)
    table = tables.table_of(map(flatten, rows))
    if as_csv:
        return print(tables.as_csv(table), end="")
    reasons = table.pop("reason")
    del table["weights_sha256"], table["run_id"]
    table["seed"] = list(map(str, table["seed"]))
    print(tables.as_text(table | ({"reason": reasons} if any(reasons) else {})))
    return None


@app.command()
def compare(
    name: NameArgument,
    details: Annotated[
        bool, typer.Option("--details", help="Add the IQM, the probability of improvement and the raw p.")
    ] = False,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    store: StoreOption = None,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Compare a sweep's variants over seeds, with Holm's correction."""
    from fuzzy_rllib.answers import tables
    from fuzzy_rllib.answers.comparing import comparison_table, findings
    from fuzzy_rllib.tracking.store import Store

    _refuse_both(as_json, as_csv)
    sweep = Store(store, tracking_uri).read(name)
    if as_json:
        print_json([finding.row() for finding in findings(sweep)])
    elif as_csv:
        print(tables.as_csv(comparison_table(findings(sweep))), end="")
    else:
        print_comparison(sweep, details)


@app.command()
def report(
    name: NameArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the page.")] = Path("report.html"),
    tables: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each table there, as CSV and LaTeX.")
    ] = None,
    store: StoreOption = None,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Write a sweep's report, as one self-contained HTML page."""
    from fuzzy_rllib.report.publishing import write_report

    print(f"Wrote {write_report(name, out, tables=tables, store=store, tracking_uri=tracking_uri)}")


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.", metavar="P")] = 5000,
    store: StoreOption = None,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Serve the MLflow UI to this machine, until Ctrl-C."""
    from fuzzy_rllib.tracking.store import Store
    from fuzzy_rllib.tracking.ui import serve

    serve(Store(store, tracking_uri), port, lambda url: print(f"Open {url}  (Ctrl-C stops it)", flush=True))


def print_comparison(sweep: "StoredSweep", details: bool = False) -> None:
    """The scores, each family's tests and verdicts, and the winner."""
    from fuzzy_rllib.answers.overview import Overview, score_table, score_title
    from fuzzy_rllib.answers.tuning import search_notes, search_table
    from fuzzy_rllib.cli.printing import print_sentences, print_table

    overview = Overview(sweep)
    for arms in overview.standings.values():
        print_table(f"{score_title(arms)}, with 95% intervals over seeds", score_table(arms, details))
    for each in overview.families:
        title = f"Family `{each.family.name}`: paired Wilcoxon tests with Holm's correction"
        print_table(title, each.comparison_table(details))
        for _, title, table in each.further_tables():
            print_table(title, table)
        print_sentences(each.sentences())
    if searches := search_table(sweep):
        print_table("Searches, from tuning to test", searches)
        print_sentences(search_notes(sweep))
    print_sentences(overview.footnotes())
    print_sentences([*filter(None, [overview.trouble]), overview.headline, overview.reason])


def _refuse_both(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise InputError("Give either --json or --csv, not both.")
