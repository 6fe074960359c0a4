"""What a job is to do.

Ray shows a job's command line and variables in its dashboard, its logs and `ps`. So the request, which holds
the user's text and the tracking server's login, travels apart from them, and the job deletes it on arrival.
"""

import secrets
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field


class Request(BaseModel):
    format_version: Literal[1] = 1
    receipt: str = Field(default_factory=lambda: secrets.token_hex(4))
    software: dict[str, str]
    """The client's versions."""
    sweep: str
    """The sweep file's name among the shipped files."""
    overrides: list[str]
    cpus: int | None
    code: dict[str, str]
    """By name, the digest that each of the user's modules has on the client."""
    variables: dict[str, str] = Field(repr=False)
    """The client's variables that `run` heeds: above all a tracking server's address and login."""
    database: Path | None
    """Of a store folder on the client's machine, in place of a server."""
    witness: str | None
    """A file beside that folder, which only a job on the same machine can see."""

    @property
    def acceptance(self) -> str:
        """What the job prints once every check has passed, and the sweep is its to write."""
        return f"All checks passed (request {self.receipt})."
