"""What `status`, `logs` and `stop` print for people. It loads no mathematics, so they answer at once."""

import re
from datetime import UTC, datetime
from typing import Any


def harmless(line: str) -> str:
    """Without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]+", " ", line)


def print_attempts(attempts: list[dict[str, Any]]) -> None:
    for attempt in attempts:
        submitted = datetime.fromisoformat(attempt["submitted"])
        until = datetime.fromisoformat(attempt["ended"]) if attempt["ended"] else datetime.now(UTC)
        minutes, seconds = divmod(max(0, round((until - submitted).total_seconds())), 60)
        lasted = f"{'after' if attempt['ended'] else 'for'} {minutes // 60}:{minutes % 60:02}:{seconds:02}"
        lines = [
            f"{attempt['name']}, attempt {attempt['attempt']}: {attempt['state']} {lasted}",
            f"  job {attempt['job']}, of {submitted.astimezone():%Y-%m-%d %H:%M}, on {attempt['store']}",
            *(f"  {line}" for line in attempt["note"].splitlines()),
        ]
        print(*map(harmless, lines), sep="\n")
    if not attempts:
        print("No sweep has been submitted to this cluster.")
