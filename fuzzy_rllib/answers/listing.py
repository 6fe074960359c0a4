"""The sweeps of a store, and how far each has come."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from fuzzy_rllib.answers.tables import table_of
from fuzzy_rllib.records import Status, Table
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.reading import StoredSweep, read_sweeps
from fuzzy_rllib.tracking.store import Store


def list_sweeps(*, store: str | Path | None = None, tracking_uri: str | None = None) -> list[dict[str, Any]]:
    """A row per sweep, by name. `state` is `running`, `interrupted`, `failed` or `finished`."""
    return [_row(sweep) for sweep in read_sweeps(Store(store, tracking_uri))]


def sweep_table(rows: list[dict[str, Any]]) -> Table:
    return table_of(
        {
            "sweep": row["name"],
            "state": row["state"],
            "runs": ", ".join(f"{count} {status}" for status, count in row["statuses"].items() if count),
            "owner": row["owner"],
            "changed": f"{datetime.fromisoformat(row['changed']).astimezone():%Y-%m-%d %H:%M}",
        }
        | ({"run by": row["writer"]} if row["writer"] else {})
        for row in rows
    )


def _row(sweep: StoredSweep) -> dict[str, Any]:
    counts, summary = sweep.statuses(), sweep.experiment.summary
    if sweep.is_running:
        state = "running"
    elif (
        counts["pending"]
        or counts["interrupted"]
        or layout.WRITER in summary.tags
        or summary.state == "KILLED"
    ):
        state = "interrupted"
    else:
        state = "failed" if counts["failed"] else "finished"
    changed = max(entry.changed for entry in (summary, *sweep.experiment.entries("run").values()))
    return {
        "name": sweep.name,
        "state": state,
        "runs": counts.total(),
        "statuses": {status: counts[status] for status in get_args(Status)},
        "owner": summary.tags.get(layout.USER) or None,
        "changed": datetime.fromtimestamp(changed // 1000, UTC).isoformat(),
        "writer": str(sweep.writer) if sweep.writer else None,
    }
