"""Thirty seeded faults, after which a sweep must equal an undisturbed one.

    python benchmarks/chaos.py [--seed N] [--only run|submit]

One sweep meets sixteen faults in a row under `run`, and another fourteen under `submit`, with a head, two
workers and the team server on hosts of their own. The seed decides the faults' order, moments and victims.
Its plants are slowed down by sleeping, so that every fault finds unfinished work at little cost in CPU.
It needs root, iproute2, PostgreSQL and fuzzy-rllib[cluster,server].
"""

import argparse
import shutil
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from signal import SIGINT, SIGKILL, SIGTERM

import chaos_faults as faults
from chaos_faults import require
from chaos_stages import BRISK, PARTS, SLOW, Cluster, OneMachine, Stage, audit
from hosts import STUDY, Host, network, start_cluster, wait_for

from fuzzy_rllib.tracking.server.throwaway import throwaway_server

_MOMENTS = [0, *range(2, 12)]  # parts ended; the rest of the sweep is slack for the faults that let it go on


@dataclass(frozen=True)
class Fault:
    name: str
    strike: Callable[..., str]
    after: float | None = None
    """How many of the sweep's parts have ended; by default a random number."""
    may_strike_at_start: bool = False


def signal_to(victim: str, number: signal.Signals) -> Fault:
    name = f"{'Ctrl-C' if number == SIGINT else number.name} to the {victim}"
    return Fault(name, partial(faults.signal_driver, number), may_strike_at_start=True)


UNDER_RUN = [
    Fault("two sweeps on an empty store", faults.start_two_sweeps, after=-1),
    Fault("SIGKILL in a search", faults.kill_in_search, after=1),
    Fault("SIGKILL between teacher and student", faults.kill_after_teacher, after=1.5),
    *(signal_to("command", number) for number in (SIGINT, SIGINT, SIGTERM, SIGTERM, SIGKILL)),
    *[Fault("a worker killed", faults.kill_worker)] * 2,
    Fault("Ray killed", faults.kill_private_ray),
    *[Fault("the disk full", faults.fill_disk)] * 2,
    Fault("run twice", partial(faults.start_twice, "run")),
    *[Fault("snapshots damaged", faults.damage_snapshots)] * 2,
]
UNDER_SUBMIT = [
    Fault("stop", faults.stop_job),
    *(signal_to("job", number) for number in (SIGTERM, SIGKILL)),
    *[Fault("a worker killed", faults.kill_worker)] * 2,
    *[Fault("a node crashed", partial(faults.lose_node, False))] * 2,
    Fault("a node unplugged", partial(faults.lose_node, True)),
    Fault("the server down for 120 s", partial(faults.lose_server, 120, False)),
    Fault("the server down for 10 s", partial(faults.lose_server, 10, False)),
    Fault("the server hanging for 20 s", partial(faults.lose_server, 20, True)),
    Fault("submitted twice", partial(faults.start_twice, "submit")),
    Fault("run while submitted", partial(faults.start_twice, "run")),
    Fault("snapshots damaged", faults.damage_snapshots),
]


def disturb(stage: Stage, deck: list[Fault], random: Random, undisturbed: dict) -> None:
    dealt = [replace(fault, after=fault.after or random.choice(_MOMENTS)) for fault in deck]
    dealt.sort(key=lambda fault: (fault.after, random.random()))
    print("\n| Fault | Struck | Outcome |\n|---|---|---|")
    stage.set_pace(SLOW)
    for fault in dealt:
        delay, own_random, attempts = random.random(), Random(random.random()), stage.attempts
        stage.launch()
        if fault.after < 0:
            moment = "at the start"
        elif fault.may_strike_at_start and stage.attempts > attempts and own_random.random() < 0.7:
            time.sleep(15 * delay)
            moment = f"{15 * delay:.1f} s into a start"
        else:
            stage.until(lambda fault=fault: len(stage.ended()) >= int(fault.after), "its moment", BRISK)
            stage.until(stage.training, "a worker at work")
            time.sleep(3 * delay)
            stage.until(stage.training, "a worker at work")
            moment = f"{len(stage.training())} training"
        require((ended := len(stage.ended())) < PARTS, "unfinished work")
        outcome = fault.strike(stage, own_random)
        print(f"| {fault.name} | {ended} of {PARTS} ended, {moment} | {outcome} |", flush=True)
    stage.launch()
    stage.set_pace(0)
    stage.finish()
    stage.until_gone()
    judge(stage.audit(), undisturbed, stage.attempts)


def judge(record: dict, undisturbed: dict, attempts: int) -> None:
    def of_each_run(key: str, source: dict) -> list:
        return [run[key] for run in source["runs"]]

    curves = [curve for curves in of_each_run("curves", record) for curve in curves.values()]
    checks = {
        "one MLflow run per variant and seed": of_each_run("run", record) == of_each_run("run", undisturbed),
        "equal weights": of_each_run("weights", record) == of_each_run("weights", undisturbed),
        "no doubled curve points": all(len(dict(curve)) == len(curve) for curve in curves),
        "equal curves and scores": of_each_run("curves", record) == of_each_run("curves", undisturbed),
        "equal search trials": record["trials"] == undisturbed["trials"],
        "none RUNNING": not record["running"],
    }
    verdicts = "; ".join(f"{check}: {'yes' if holds else 'NO'}" for check, holds in checks.items())
    points = sum(map(len, curves))
    print(f"\n{attempts} attempts, {len(record['runs'])} runs, {points:,} points. {verdicts}", flush=True)
    if not all(checks.values()):
        sys.exit(1)


def on_a_cluster(hosts: list[Host], random: Random, undisturbed: dict) -> None:
    client, head, records, *workers = hosts
    with throwaway_server(records.address, records.enter) as server:
        for host in (client, head, *workers):
            host.cannot_see(server.data)
        head_command, *joined = start_cluster(head, workers, client)
        client.environment |= server.environment
        stage = Cluster(client, head, dict(zip(workers, joined, strict=True)), server)
        disturb(stage, UNDER_SUBMIT, random, undisturbed)
        for node in (*stage.nodes.values(), head_command):
            node.process.send_signal(SIGINT)
            node.finish(130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["run", "submit"])
    options = parser.parse_args()
    signal.signal(SIGINT, signal.default_int_handler)  # a background job would pass on an ignored Ctrl-C
    with network("calm", "laptop", "client", "head", "records", "one", "two") as hosts:
        calm, laptop, *site = hosts
        for host in hosts:
            host.environment["FUZZY_RLLIB_SNAPSHOT_SECONDS"] = "0.5"
        for host in (calm, laptop, site[0]):
            shutil.copytree(STUDY, host.work, dirs_exist_ok=True)
        calm.start("run", "sweep.yaml", "--cpus", 1, FUZZY_RLLIB_SNAPSHOT_SECONDS="60").finish()
        undisturbed = audit(calm, "sqlite:///fuzzy-store/mlflow.db")
        require(all(run["weights"] and run["curves"] for run in undisturbed["runs"]), "a whole record")
        if options.only != "submit":
            disturb(OneMachine(laptop), UNDER_RUN, Random(f"run {options.seed}"), undisturbed)
        if options.only != "run":
            on_a_cluster(site, Random(f"submit {options.seed}"), undisturbed)
        wait_for(lambda: not any(host.processes() for host in hosts), "the last process to end", seconds=60)
        print("\nNo process is left on any host.")


if __name__ == "__main__":
    main()
