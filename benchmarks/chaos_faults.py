"""What chaos.py does to a sweep. Each fault returns what showed that it struck, and raises if nothing did."""

import os
import signal
import time
from contextlib import suppress
from random import Random

from chaos_stages import BRISK, SEEDS, Cluster, OneMachine, Stage
from hosts import join


def require(holds: object, what: str, log: str = "") -> None:
    if not holds:
        raise RuntimeError(f"Expected {what}.\n{log}")


def signal_driver(number: signal.Signals, stage: Stage, random: Random) -> str:
    require(driver := stage.driver(), "a driver to signal", stage.log())
    if number == signal.SIGINT:
        os.killpg(driver.pid, number)  # as a terminal does
    else:
        driver.send_signal(number)
    stage.until_gone()
    return "nothing outlived it"


def kill_in_search(stage: Stage, random: Random) -> str:
    require(not any(" wins " in line for line in stage.log().splitlines()), "an open search", stage.log())
    done = sum("trial" in part for part in stage.ended())
    return f"after {done} of 4 trials; {signal_driver(signal.SIGKILL, stage, random)}"


def kill_after_teacher(stage: Stage, random: Random) -> str:
    stage.until(lambda: "teacher" in stage.ended(), "the teacher's end", BRISK)
    outcome = signal_driver(signal.SIGKILL, stage, random)
    require("student" not in stage.ended(), "an unfinished student")
    return f"the teacher had just ended; {outcome}"


def stop_job(stage: Cluster, random: Random) -> str:
    require("stopped" in stage.client.start("stop", "chaos").finish().out, "a stopped job")
    stage.until_gone()
    require(stage.audit()["running"] == 0, "no run RUNNING after `stop`")
    return "no run RUNNING"


def kill_worker(stage: Stage, random: Random) -> str:
    before = {pid for _, pid in stage.training()}
    os.kill(random.choice(sorted(before)), signal.SIGKILL)
    stage.until(lambda: {pid for _, pid in stage.training()} - before, "a new worker")
    return "another took over"


def kill_private_ray(stage: OneMachine, random: Random) -> str:
    next(process for process in stage.client.processes() if process.name() == "raylet").kill()
    stage.until(lambda: "starting it again" in stage.log(), "a new Ray")
    return "Ray was started again"


def lose_node(unplugged: bool, stage: Cluster, random: Random) -> str:
    host = random.choice([host for host, _ in stage.training()])
    losses, began = stage.log().count("a node was lost"), time.monotonic()
    host.plug(False) if unplugged else host.crash()
    stage.until(lambda: stage.log().count("a node was lost") > losses, "word of the loss")
    noticed = time.monotonic() - began
    host.crash()
    host.plug(True)
    stage.nodes[host] = join(host, stage.driver_host).until_it_says("has joined")
    stage.until(lambda: host in dict(stage.training()), "work for the new node")
    return f"noticed in {noticed:.0f} s; its successor got work"


def lose_server(seconds: int, hanging: bool, stage: Cluster, random: Random) -> str:
    stage.server.process.send_signal(signal.SIGSTOP) if hanging else stage.server.stop()
    began, before = time.monotonic(), len(stage.ended())
    stage.until(lambda: len(stage.ended()) > before, "a result during the outage", BRISK)
    time.sleep(max(0, began + seconds - time.monotonic()))
    require(stage.driver(), "the sweep to outlast the outage", stage.log())
    outcome = f"{len(stage.ended()) - before} more ended meanwhile"
    stage.server.process.send_signal(signal.SIGCONT) if hanging else stage.server.start()
    return outcome


def fill_disk(stage: OneMachine, random: Random) -> str:
    filler = stage.client.disk / "filler"
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(2**20))
    before = len(stage.ended())
    stage.until(lambda: not stage.driver() or len(stage.ended()) > before, "a result to store", BRISK)
    stage.until_gone()
    filler.unlink()
    log = stage.command.finish(2).err
    require("Traceback" not in log and ("full" in log or "space" in log), "a plain word of the disk", log)
    return "exit 2, naming the disk"


def start_twice(command: str, stage: Stage, random: Random) -> str:
    first = stage.job if command == "submit" else f"process {stage.driver().pid}"
    second = stage.client.start(command, "sweep.yaml").finish(2)
    require(first in second.err and stage.driver(), f"the second to name {first}", second.err)
    return "the second exited 2, naming the first"


def start_two_sweeps(stage: OneMachine, random: Random) -> str:
    require(not stage.artifacts.exists(), "no store yet")
    other = ["--set", "name=other", "--set", "variants={only: {}}", "--cpus", 1]
    command = stage.client.start("run", "sweep.yaml", *other, HOME="/dev/shm")  # which sets it no pace
    command.finish()
    require(stage.driver(), "both to get their store", stage.log())
    return "both got their store"


def damage_snapshots(stage: Stage, random: Random) -> str:
    def fresh() -> bool:  # an old one may belong to a run whose turn comes last
        return len(stage.unfinished_snapshots(since=began)) >= SEEDS

    began = time.time()
    stage.until(fresh, "a cohort's snapshots", BRISK * 4)
    time.sleep(2)  # for the tags that make them count
    signal_driver(signal.SIGKILL, stage, random)
    snapshots = stage.unfinished_snapshots()
    for path in snapshots:
        data = bytearray(path.read_bytes())
        data[random.randrange(len(data) // 2, len(data))] ^= 1 << random.randrange(8)
        path.write_bytes(data)
    stage.launch()
    stage.until(lambda: "since the snapshot" in stage.log(), "word of the damage", BRISK * 4)
    return f"a bit flipped in {len(snapshots)}; noticed"
