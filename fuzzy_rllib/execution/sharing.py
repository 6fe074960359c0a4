"""A sweep's share of a cluster. Every worker is a placement group, so Ray's own table tells who holds what.

A sweep takes all the room that it finds. It gives workers up, as their cohorts end, to a job that waits and
holds fewer cores. When it wants more than there is, groups that hold no work ask an autoscaler for it.
"""

import json
import math
import os
import time
from collections import Counter
from dataclasses import dataclass

import ray
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.experimental import internal_kv
from ray.util.placement_group import PlacementGroup

from fuzzy_rllib.execution.surroundings import STARTED_BY_HAND

Amounts = dict[str, float]

_SCOUT = "fuzzy-rllib-scout-"
_FEWEST_SCOUTS = 16  # at once; beyond that, a sweep asks to double its workers
_SCOUTING_AFTER = 5  # seconds without free room, so that scouts do not stand in the way of workers
_AUTOSCALER_PATIENCE = 60  # seconds; an autoscaler looks every five


@dataclass(frozen=True)
class Claim:
    """One bundle of a job's placement group."""

    job: str
    resources: Amounts
    node: str | None
    """None while it waits."""
    scout: bool = False


@dataclass(frozen=True)
class Share:
    workers: int
    full: bool
    """Nothing is free, and nothing is owed to another job: only a larger cluster would give more."""


def fitting(need: Amounts, resources: Amounts) -> int:
    return min(math.floor(resources.get(name, 0) / amount + 1e-6) for name, amount in need.items())


def share(
    job: str, need: Amounts, nodes: dict[str, Amounts], free: list[Amounts], claims: list[Claim]
) -> Share:
    """`nodes` holds each living node's resources by its id, and `free` what is unused of them."""
    placed = [claim for claim in claims if claim.node in nodes]
    held = [claim for claim in placed if claim.job == job and not claim.scout]
    cores: Counter[str] = Counter()
    for claim in placed:
        cores[claim.job] += 0 if claim.scout else math.ceil(claim.resources.get("CPU", 0))
    my_nodes = [nodes[node] for node in {claim.node for claim in held} if node]
    waiting = {
        claim.job
        for claim in claims
        if claim.job != job and (claim.node is None or claim.scout) and "CPU" in claim.resources
        if any(fitting(claim.resources, node) for node in my_nodes)
    }
    owed = max((int((cores[job] - cores[other]) / need["CPU"] / 2) for other in waiting), default=0)
    if owed > 0:
        return Share(len(held) - owed, full=False)
    spare = sum(fitting(need, node) for node in free) + sum(each.job == job and each.scout for each in placed)
    return Share(len(held) + spare, full=spare == 0)


class Tenancy:
    """This job on the cluster that it has joined."""

    def __init__(self, need: Amounts) -> None:
        self._need = need
        self._job = ray.get_runtime_context().get_job_id()
        self._scouts: list[PlacementGroup] = []
        self._scouts_sent = 0
        self._last_not_full = time.monotonic()

    def nodes(self) -> dict[str, Amounts]:
        return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}

    def can_be_met(self) -> bool:
        """Whether a node has what a worker needs, or an autoscaler starts one when it is asked."""
        deadline = time.monotonic() + (0 if STARTED_BY_HAND in os.environ else _AUTOSCALER_PATIENCE)
        while not any(fitting(self._need, node) for node in self.nodes().values()):
            if time.monotonic() >= deadline:
                return False
            if self._scouts and _nodes_are_coming():
                break
            self._keep_scouts(1)
            time.sleep(1)
        return True

    def room(self, wanted: int) -> int:
        """How many workers this job can have now. It asks for what is missing of `wanted`."""
        free = list(ray._private.state.available_resources_per_node().values())
        mine = share(self._job, self._need, self.nodes(), free, _claims())
        if not mine.full:
            self._last_not_full = time.monotonic()
        scouting = mine.workers == 0 or time.monotonic() - self._last_not_full > _SCOUTING_AFTER
        self._keep_scouts(min(wanted - max(1, mine.workers), max(_FEWEST_SCOUTS, mine.workers)) * scouting)
        return mine.workers

    def _keep_scouts(self, count: int) -> None:
        while len(self._scouts) > max(0, count):
            ray.util.remove_placement_group(self._scouts.pop())
        while len(self._scouts) < count:
            self._scouts_sent += 1
            self._scouts.append(ray.util.placement_group([self._need], name=f"{_SCOUT}{self._scouts_sent}"))


def _claims() -> list[Claim]:
    job_digits = 2 * ray.JobID.size()  # a group's id ends with its job's
    return [
        Claim(
            job=group_id[-job_digits:],
            resources=resources,
            node=group["bundles_to_node_id"][index] if group["state"] == "CREATED" else None,
            scout=group["name"].startswith(_SCOUT),
        )
        for group_id, group in ray.util.placement_group_table().items()
        if group["state"] != "REMOVED"
        for index, resources in group["bundles"].items()
    ]


def _nodes_are_coming() -> bool:
    """Ray has two autoscalers, which report in different places."""
    if text := internal_kv._internal_kv_get(ray._private.ray_constants.DEBUG_AUTOSCALING_STATUS):
        report = json.loads(text).get("autoscaler_report") or {}
        return bool(report.get("pending_nodes") or report.get("pending_launches"))
    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    return bool(status.pending_nodes or status.pending_launches)
