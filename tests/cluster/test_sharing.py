"""A sweep's share of a cluster: by hand, and under Ray's own autoscaler, whose nodes here are processes."""

import json
import secrets

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzy_rllib.execution.sharing import Claim, Share, share

CORE = {"CPU": 1}
NODES = {"head": {"memory": 8}, "big": {"CPU": 8, "memory": 8}, "licensed": {"CPU": 2, "licence": 1}}


def holding(job, count, node="big", resources=CORE):
    return [Claim(job, resources, node)] * count


@pytest.mark.parametrize(
    ("need", "free", "claims", "expected"),
    [
        (CORE, [{"CPU": 8}, {"CPU": 2}], [], Share(10, full=False)),
        ({"CPU": 3}, [{"CPU": 8}, {"CPU": 2}], [], Share(2, full=False)),
        ({"CPU": 1, "memory": 3}, [{"CPU": 8, "memory": 8}, {"CPU": 2}], [], Share(2, full=False)),
        ({"CPU": 1, "licence": 0.1}, [{"CPU": 8, "licence": 0.3}], [], Share(3, full=False)),
        (CORE, [], holding("me", 8) + holding("me", 5, node=None), Share(8, full=True)),
        (CORE, [], holding("me", 8) + holding("me", 2, node="dead"), Share(8, full=True)),
        (CORE, [], [*holding("me", 7), Claim("me", CORE, "big", scout=True)], Share(8, full=False)),
        (CORE, [], holding("me", 7) + holding("you", 1), Share(7, full=True)),
        (CORE, [], holding("me", 8) + holding("you", 1, node=None), Share(4, full=False)),
        (CORE, [], holding("me", 4) + holding("you", 4) + holding("you", 9, None), Share(4, full=True)),
        (CORE, [], holding("me", 1) + holding("you", 1, node=None), Share(1, full=True)),
        (CORE, [], holding("me", 8) + holding("you", 1, None, CORE | {"licence": 1}), Share(8, full=True)),
    ],
)
def test_a_share_is_what_is_held_and_free_less_what_another_is_owed(need, free, claims, expected):
    assert share("me", need, NODES, free, claims) == expected


@given(st.lists(st.integers(0, 30), min_size=2, max_size=6))
def test_sweeps_that_all_want_more_settle_within_one_worker_of_each_other(cores):
    held, nodes = dict(enumerate(cores)), {"big": {"CPU": max(1, sum(cores))}}
    for _ in range(sum(cores) + 1):
        claims = [each for job, count in held.items() for each in holding(job, count) + holding(job, 1, None)]
        giving = [job for job in held if share(job, CORE, nodes, [], claims).workers < held[job]]
        if not giving:
            break
        held[giving[0]] -= 1
        held[min(held, key=held.get)] += 1
    assert not giving
    assert max(held.values()) - min(held.values()) <= 1


SWEEPS = """
import threading, time
import ray
from fuzzy_rllib.execution.cluster_pool import ClusterPool
from fuzzy_rllib.execution.pool import Job
from fuzzy_rllib.execution.resources import Resources
from naps import nap

class Nap(Job):
    def begin(self): return nap
    def on_result(self, result): pass
    def on_failure(self, failure): raise RuntimeError(failure)

def keep_busy(pool, jobs):
    while jobs() or pool.busy:
        while jobs() and pool.free:
            pool.submit(Nap())
        pool.expect(jobs())
        if pool.busy:
            pool.wait()
    pool.expect(0)

def until(condition, what):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, what
        time.sleep(0.5)
    print(what, flush=True)

def start(pool, name):
    pool.reserve(Resources(custom={"licence": 1}))
    pool.start(9, [])
    threading.Thread(target=keep_busy, args=(pool, lambda: wanted[name]), daemon=True).start()

wanted = {"first": 9, "second": 9}
ray.init()
with ClusterPool() as first, ClusterPool() as second:
    start(first, "first")
    until(lambda: first.busy == 2, "grown from nothing")
    start(second, "second")
    until(lambda: (first.workers, second._room) == (1, 1), "shared")
    wanted = {"first": 0, "second": 0}
    until(lambda: "CPU" not in ray.cluster_resources(), "shrunk to nothing under idle sweeps")
"""
UNUSED_BY_THIS_PROVIDER = [
    *("initialization_commands", "setup_commands", "head_setup_commands", "worker_setup_commands"),
    *("head_start_ray_commands", "worker_start_ray_commands", "cluster_synced_files"),
]
AUTOSCALING = {
    "cluster_name": "test",
    "max_workers": 1,
    "idle_timeout_minutes": 0.05,
    "provider": {
        "type": "external",  # the wheel lacks the defaults that its own name would look for
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": (HEAD_ID := "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"),
    },
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "licensed": {
            "resources": {"CPU": 2, "licence": 2, "object_store_memory": 10**8},
            "node_config": {},
            "min_workers": 0,
            "max_workers": 1,
        },
    },
    "head_node_type": "ray.head.default",
    "auth": {},
    "file_mounts": {},
    **dict.fromkeys(UNUSED_BY_THIS_PROVIDER, ()),
}


def test_an_autoscaling_cluster_grows_for_a_sweep_is_shared_with_a_second_and_shrinks(hosts):
    with hosts.network("head") as [head]:
        (head.work / "naps.py").write_text("import time\ndef nap(report): time.sleep(1)")
        (head.work / "autoscaling.json").write_text(json.dumps(AUTOSCALING))
        (head.home / "ray_bootstrap_config.yaml").write_text("{}")
        (head.work / "aiohttp_cors.py").write_text("raise ModuleNotFoundError")  # no dashboard agents
        head.environment |= {
            "PYTHONPATH": f"{hosts.DISK}/work:{head.environment['PYTHONPATH']}",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
        }
        head.python(
            *("-m", "ray.scripts.scripts", "start", "--head", "--autoscaling-config=autoscaling.json"),
            *("--num-cpus=0", "--object-store-memory=100000000", "--include-dashboard=false"),
            AUTOSCALER_UPDATE_INTERVAL_S="1",
            RAY_FAKE_CLUSTER="1",
            RAY_enable_autoscaler_v2="1",
            RAY_CLOUD_INSTANCE_ID=HEAD_ID,
            RAY_OVERRIDE_NODE_ID_FOR_TESTING=HEAD_ID,
        ).finish()
        sweeps = head.python("-c", SWEEPS, RAY_ADDRESS="127.0.0.1:6379").finish()
        assert "shrunk to nothing under idle sweeps" in sweeps.out
        assert head.attempts_to_leave() == 0
