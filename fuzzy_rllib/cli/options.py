"""The options that several commands share, and the one way that JSON is printed."""

from pathlib import Path
from typing import Annotated, Any

import typer

StoreOption = Annotated[
    Path | None,
    typer.Option("--store", metavar="DIR", help="The folder that holds results.", show_default="fuzzy-store"),
]
TrackingUriOption = Annotated[
    str | None,
    typer.Option(
        "--tracking-uri",
        metavar="URI",
        help="An MLflow address to use instead of a folder.",
        show_default="MLFLOW_TRACKING_URI",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print strict JSON and nothing else.")]


def print_json(value: Any) -> None:
    """Print dicts, lists, dataclasses and pydantic models as strict JSON: NaN and infinities become null."""
    from pydantic_core import to_json  # here, so that `--help` stays quick

    print(to_json(value, indent=2, ensure_ascii=True, inf_nan_mode="null").decode())
