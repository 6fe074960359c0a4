"""`run`: train what a sweep lacks, then compare and report."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fuzzy_rllib.execution.pool import Pool
from fuzzy_rllib.tracking.store import Store


def run(
    sweep: str | Path,
    overrides: Sequence[str] = (),
    *,
    cpus: int | None = None,
    quiet: bool = False,
    store: str | Path | None = None,
    tracking_uri: str | None = None,
) -> dict[str, Any]:
    """Train what the store lacks of a sweep, and log the comparison and the report.

    A run that fails or diverges raises nothing: it is listed under `problems`.

    Args:
        sweep: A path, or the name of a shipped sweep.
        overrides: `KEY=VALUE` strings, as for `--set`.
        cpus: The most cores to train on; by default all. Results do not depend on it.
        quiet: Show no progress on standard error.

    Returns:
        What `run --json` prints.
    """
    started = time.monotonic()
    place = Store(store, tracking_uri)
    with Pool(cpus) as pool:
        # Only now, so that the driver loads Ray while this process loads torch.
        from fuzzy_rllib.running.completing import complete

        summary = complete(sweep, overrides, place, pool, quiet)
    return summary | {"seconds": round(time.monotonic() - started, 1)}
