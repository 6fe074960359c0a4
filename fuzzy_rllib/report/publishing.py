"""The report, logged to MLflow when a run ends or written to a file. Both read nothing but the store."""

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic_core import to_json

from fuzzy_rllib.answers.overview import Overview
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.store import Store

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredSweep


def publish(sweep: "StoredSweep") -> None:
    """Log the comparison and the report to the summary run, unless it has them for these very runs."""
    from fuzzy_rllib.tracking.summary import is_answered, log_answer

    if is_answered(sweep):
        return
    from fuzzy_rllib.report.style import colours

    overview = Overview(sweep)
    comparison = to_json([finding.row() for finding in overview.findings], indent=1, inf_nan_mode="null")
    log_answer(
        sweep,
        verdict=overview.sentences(),
        files=_draw(overview) | {layout.COMPARISON: comparison},
        winner=overview.winner.run if overview.winner else None,
        colours=colours([variant.name for variant in sweep.plan.variants]),
    )


def write_report(
    name: str,
    out: str | Path,
    *,
    tables: str | Path | None = None,
    store: str | Path | None = None,
    tracking_uri: str | None = None,
) -> Path:
    """Write a sweep's report to `out`, and with `tables`, each table as CSV and LaTeX into that folder."""
    page = Path(out).expanduser()
    if page.suffix.lower() not in (".html", ".htm"):  # a slip must not overwrite a sweep file
        raise InputError(f"--out should name an .html file, such as report.html, and not {str(out)!r}.")
    files = _draw(Overview(Store(store, tracking_uri).read(name)))
    targets = {page: files[layout.REPORT]}
    if tables is not None:
        wanted = (path for path in files if path.startswith(f"{layout.TABLES}/"))
        targets |= {Path(tables).expanduser() / Path(path).name: files[path] for path in wanted}
    try:
        for target, content in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from error
    return page


def _draw(overview: Overview) -> dict[str, bytes]:
    from fuzzy_rllib.report.page import report_files  # matplotlib loads only when there is something to draw

    return report_files(overview)
