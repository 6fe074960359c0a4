"""What the command and the driver say to each other. The driver passes payloads on unopened."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Start:
    """The command's first message: start Ray, and keep this many workers ready."""

    workers: int
    modules: list[str]
    """What workers import while they wait for their first order."""
    home: str
    directory: str
    """The caller's home and working directories, which Ray's own processes do not share."""


@dataclass(frozen=True)
class Order:
    """Run this as one Tune trial."""

    number: int
    work: bytes


@dataclass(frozen=True)
class Report:
    """What an order's work has reported since the last message."""

    number: int
    items: bytes


@dataclass(frozen=True)
class Result:
    """What an order's work returned, or the `Failure` that it raised."""

    number: int
    value: bytes


@dataclass(frozen=True)
class Lost:
    """An order's worker died."""

    number: int
    details: str
