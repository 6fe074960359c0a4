"""A client, a head, two workers and the team server on PostgreSQL, each on its own host. One story."""

import json
import shutil
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from fuzzy_rllib.tracking.server.throwaway import throwaway_server

NAME = 'it\'s $(touch hacked) `and` "more"'
SWEEP = {
    "name": NAME,
    "env": "plants:Line-v0",
    "seeds": 2,
    "algorithm": {"name": "ppo", "env_steps": 128, "rollout_steps": 32, "num_envs": 4, "minibatch_size": 32},
    "policy": {"name": "tsk", "rules": 2},
    "evaluation": {"episodes": 2, "validations": 2, "validation_episodes": 2},
    "variants": {"fuzzy": {}, "own": {"policy": {"name": "policies:Squashed"}}},
}
SUBMIT = ["submit", "my sweep.yaml", "--set", "algorithm.epochs=1"]


@pytest.fixture(scope="module")
def site(hosts):
    if not any(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        pytest.skip("needs PostgreSQL")
    with hosts.network("client", "head", "one", "two", "records") as (client, head, one, two, records):
        shutil.copytree(hosts.STUDY, client.work, dirs_exist_ok=True)
        (client.work / "my sweep.yaml").write_text(json.dumps(SWEEP))
        (client.work / ".gitignore").write_text("*\n")
        (client.work / ".env").write_text("KEY=never-shipped\n")
        alone = client.start("run", *SUBMIT[1:], "--cpus", 1, "--store", "alone")
        bare = ["env", "-u", "MLFLOW_DISABLE_TELEMETRY", "-u", "PYTEST_CURRENT_TEST", "-u", "CI"]
        with throwaway_server(records.address, [*records.enter, *bare]) as server:
            for host in (client, head, one, two):
                host.cannot_see(server.data)
            for worker in (one, two):
                worker.set_pace(1000)  # its cohorts stand still
            nodes = hosts.start_cluster(head, [one, two], client)
            alone.finish()
            client.environment |= server.environment
            yield SimpleNamespace(**locals(), everywhere=[client, head, one, two, records])


def audit(site, uri=None):
    return json.loads(site.client.python("audit.py", NAME, uri or site.server.address).finish().out)


def submit_until_both_workers_train(site):
    pulses = [pulse for worker in (site.one, site.two) for pulse in worker.home.glob("pulse-*")]
    job = json.loads(site.client.start(*SUBMIT, "--json").finish().out)
    for worker in (site.one, site.two):
        site.hosts.wait_for(lambda worker=worker: set(worker.home.glob("pulse-*")) - set(pulses), worker.name)
    return job


def test_a_wrong_token_is_refused_for_a_client_and_for_a_worker(site):
    for words in (SUBMIT, ["cluster", "worker", "--address", site.head.address]):
        refused = site.client.start(*words, RAY_AUTH_TOKEN="wrong").finish(2)
        assert "refused the token in RAY_AUTH_TOKEN" in refused.err


def test_resources_that_no_node_has_are_refused(site):
    refused = site.client.start(*SUBMIT, "--set", "resources.custom={licence: 1}").finish(2)
    assert "needs 1 CPU, 1 licence" in refused.err
    assert "The nodes have: 0 CPU, 0 licence; 1 CPU, 0 licence." in refused.err


def test_only_the_sweep_and_its_modules_are_shipped_and_the_login_shows_nowhere(site):
    job = site.job = submit_until_both_workers_train(site)
    assert (job["name"], job["attempt"], job["state"]) == (NAME, 2, "running")
    [unpacked] = site.one.disk.glob("tmp/*/session_2*/runtime_resources/working_dir_files/_ray_pkg_*/")
    shipped = sorted(path.name for path in unpacked.iterdir() if path.name != "__pycache__")
    assert shipped == job["files"] == ["my sweep.yaml", "pace.py", "plants.py", "policies.py"]

    jobs = "from fuzzy_rllib.cluster.jobs_api import JobsApi; print(JobsApi(None).jobs())"
    texts = [site.client.python("-c", jobs).finish().out.encode()]
    assert b"working_dir" in texts[0]
    for host in (site.head, site.one, site.two):
        texts += [path.read_bytes() for path in host.disk.rglob("*") if path.is_file()]
        texts += [" ".join(process.cmdline()).encode() for process in host.processes()]
    assert not [text for text in texts if site.server.password.encode() in text or b"never-shipped" in text]


def test_a_running_sweep_points_to_its_job(site):
    assert f"as the job {site.job['job']}" in site.client.start(*SUBMIT).finish(2).err


def test_stop_waits_for_the_runs_to_be_closed_though_that_takes_over_three_seconds(site):
    site.server.process.send_signal(signal.SIGSTOP)
    stopping = site.client.start("stop", "my sweep.yaml", "--json")
    site.hosts.wait_for(lambda: not [each for each in site.one.processes() if "Impl" in each.name()], "stop")
    time.sleep(4)
    site.server.process.send_signal(signal.SIGCONT)
    assert json.loads(stopping.finish().out)["state"] == "stopped"
    record = audit(site)
    assert (len(record["runs"]), record["running"]) == (4, 0)


def test_the_sweep_outlives_a_node_and_equals_the_one_on_one_machine(site):
    submit_until_both_workers_train(site)
    site.two.crash()
    following = site.client.start("logs", NAME, "--follow").until_it_says("a node was lost")
    site.one.set_pace(0)
    log = following.finish().out
    assert "4 runs to train; 2 workers" in log
    assert "Winner:" in log
    attempts = json.loads(site.client.start("status", NAME, "--json").finish().out)
    assert [each["state"] for each in attempts] == ["failed", "stopped", "finished"]

    record = audit(site)
    assert record == audit(site, "sqlite:///alone/mlflow.db")
    assert len({run["weights"] for run in record["runs"]}) == 4
    assert all(len(run["curves"]["validation/return"]) > 1 for run in record["runs"])


def test_the_head_leaves_nothing_and_the_tracking_address_alone_gives_the_answers(site):
    site.nodes[0].process.send_signal(signal.SIGINT)
    site.nodes[0].finish(130)
    assert site.head.processes() == []
    assert not list(site.head.disk.glob("tmp/fuzzy-????????"))
    site.one.crash()

    script = f"""
import fuzzy_rllib
assert [row["status"] for row in fuzzy_rllib.results({NAME!r})] == ["finished"] * 4
fuzzy_rllib.write_report({NAME!r}, "report.html")
fuzzy_rllib.pull({NAME!r}, "policy")
assert fuzzy_rllib.load_policy("policy").act([0.5]) in (0, 1)
"""
    site.two.python("-c", script, **site.server.environment).finish()  # which never had the sweep's files
    assert "Wilcoxon" in (site.two.work / "report.html").read_text()


def test_no_host_tried_to_leave_the_network(site):
    assert {host.name: host.attempts_to_leave() for host in site.everywhere if host.attempts_to_leave()} == {}
    site.two.plug(False)  # which takes its route to the head away, to show that attempts are counted
    site.two.start("status", "--address", site.head.address).finish(2)
    assert site.two.attempts_to_leave() > 0
