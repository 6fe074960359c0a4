"""What the command and the driver say to each other. The driver passes payloads on unopened."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Start:
    """The command's first message: start a private Ray with this many workers, or join a cluster."""

    workers: int
    modules: list[str]
    """What workers import before their first order, or while they wait for it."""
    directory: str = "."
    """Where workers work. On a cluster that is where each node has unpacked the job."""


@dataclass(frozen=True)
class Join:
    """Comes before `Start` on a cluster: each worker is to hold these resources."""

    resources: dict[str, float]


@dataclass(frozen=True)
class Unfit:
    """In answer to `Join`: no node has those resources, and none is on its way. These are the nodes."""

    nodes: list[dict[str, float]]


@dataclass(frozen=True)
class Room:
    """In answer to `Join`, and whenever it changes: how many workers the sweep can have on the cluster."""

    workers: int


@dataclass(frozen=True)
class Demand:
    """How many workers the sweep could keep busy now."""

    workers: int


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
    with_its_node: bool
