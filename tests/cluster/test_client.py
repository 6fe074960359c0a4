"""What `submit` and the node commands refuse on their own, and how they read a cluster's answers."""

import io
import json
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import fuzzy_rllib
from fuzzy_rllib.cluster import job, tokens
from fuzzy_rllib.cluster.attempts import Attempt
from fuzzy_rllib.cluster.jobs_api import JobsApi
from fuzzy_rllib.cluster.request import Request
from fuzzy_rllib.cluster.shipping import Shipment
from fuzzy_rllib.cluster.submitting import _check_store
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.execution.software import software
from fuzzy_rllib.sweep.planning import make_plan
from fuzzy_rllib.tracking.store import Store

PLANT = """
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv
from . import constants
import elsewhere
gymnasium.register("Mine-v0", CartPoleEnv, max_episode_steps=5)
"""


@pytest.fixture(autouse=True)
def at_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH", "RAY_AUTH_MODE", "RAY_API_SERVER_ADDRESS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def dashboard():
    """Answers each path under /api/ with its entry of `answers`: a status, a text or JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.removeprefix("/api/")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.heard.append((self.command, path, self.headers.get("Authorization"), body))
            answer = server.answers.get(path, {} if path.startswith("packages/") else 404)
            self.send_response(answer if isinstance(answer, int) else 200)
            self.end_headers()
            self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

        do_PUT = do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.heard = {"version": {"ray_version": software()["ray"]}, "jobs/": []}, []
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def add_job(dashboard, attempt, status, log="", exit_status=None, listed=True):
    entry = {"submission_id": attempt.job, "metadata": attempt.metadata, "status": status, "message": "Lost."}
    entry |= {"driver_exit_code": exit_status, "start_time": 1000 * attempt.attempt, "end_time": None}
    dashboard.answers["jobs/"] += [entry] * listed
    dashboard.answers |= {f"jobs/{attempt.job}": entry, f"jobs/{attempt.job}/logs": {"logs": log}}


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    files = {
        "study/sweep.yaml": "{name: mine, env: 'rig.plant:Mine-v0', algorithm: ppo, policy: tsk}",
        "study/rig/__init__.py": "",
        "study/rig/plant.py": PLANT,
        "study/rig/constants.py": "",
        "study/rig/unused.py": "",
        "study/.env": "",
        "study/.gitignore": "*",
        "study/fuzzy-store/mlflow.db": "",
        "library/elsewhere.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "library")
    return tmp_path / "study/sweep.yaml"


def test_the_unpacked_shipment_alone_plans_the_same_runs(sweep, tmp_path):
    plan = make_plan(sweep)
    with zipfile.ZipFile(io.BytesIO(Shipment.of(plan, sweep).zipped())) as archive:
        names = archive.namelist()
        archive.extractall(tmp_path / "node")
    assert names == ["elsewhere.py", "rig/__init__.py", "rig/constants.py", "rig/plant.py", "sweep.yaml"]
    (tmp_path / "library/elsewhere.py").unlink()
    assert make_plan(tmp_path / "node/sweep.yaml") == plan


def test_the_head_refuses_code_that_it_lacks_or_has_otherwise(sweep, tmp_path):
    digests = Shipment.of(make_plan(sweep), sweep).digests
    request = Request(
        software={},
        sweep="",
        overrides=[],
        cpus=None,
        code=digests,
        variables={},
        database=None,
        witness="gone",
    )
    with pytest.raises(InputError, match="head is another machine"):
        job.store_of(request)
    (tmp_path / "library/elsewhere.py").write_text("newer = True")
    with pytest.raises(InputError, match=r"elsewhere\.py is not the same"):
        job._check_code(request, sweep)
    (tmp_path / "library/elsewhere.py").unlink()
    with pytest.raises(InputError, match=r"elsewhere.*\n.*must be on every node"):
        job._check_code(request, sweep)


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        ("head", "http://head:8265"),
        (" head:9000/ ", "http://head:9000"),
        ("http://head:8265/#/overview", "http://head:8265"),
        ("https://ray.example/team/", "https://ray.example/team"),
    ],
)
def test_an_address_works_as_people_type_it_whatever_rays_variables_say(typed, address, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "other")
    monkeypatch.setenv("RAY_API_SERVER_ADDRESS", "http://other:8265")
    assert JobsApi(typed).address == address


@pytest.mark.parametrize("typed", [None, "ray://head:10001", "head:port", "http://", "http://me:secret@head"])
def test_other_addresses_are_refused(typed):
    with pytest.raises(InputError) as refusal:
        JobsApi(typed)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("tracking_uri", "cause"),
    [(None, "folder"), ("sqlite:///a.db", "folder"), ("http://localhost:5000", "the head itself")],
)
def test_a_store_that_only_this_machine_reaches_is_refused_for_a_remote_cluster(tracking_uri, cause):
    with pytest.raises(InputError, match=cause):
        _check_store(Store(tracking_uri=tracking_uri), JobsApi("head"))


@pytest.mark.parametrize(
    ("token", "answer", "cause"),
    [
        ("", 401, "needs its token"),
        ("secret", 403, "refused the token in RAY_AUTH_TOKEN"),
        ("secret", 401, "RAY_AUTH_MODE=disabled"),
        ("secret\nmore", 200, "one line"),
        ("secret", 404, "not a Ray dashboard"),
        ("secret", "<html>", "not a Ray dashboard"),
        ("secret", {"ray_version": "2.9.0"}, "runs Ray 2.9.0"),
    ],
)
def test_a_cluster_that_will_not_do_is_refused_with_nothing_sent(
    dashboard, command, monkeypatch, token, answer, cause
):
    monkeypatch.setenv("RAY_AUTH_TOKEN", token)
    dashboard.answers["version"] = answer
    status, out, err = command("submit", "quickstart", "--address", dashboard.address)
    assert (status, out) == (2, "")
    assert cause in err
    assert "secret" not in err
    assert {method for method, *_ in dashboard.heard} <= {"GET"}


def test_a_token_file_works_as_an_editor_saves_it_and_a_new_one_is_private(dashboard):
    assert tokens.find_or_create_token() == tokens.find_or_create_token()
    assert tokens.token_file().stat().st_mode & 0o777 == 0o600
    tokens.token_file().write_bytes(b"\xef\xbb\xbfabc\r\n")
    assert fuzzy_rllib.status(address=dashboard.address) == []
    assert dashboard.heard[0][2] == "Bearer abc"


@pytest.mark.parametrize(
    ("log", "exit_status", "cause"),
    [
        ("python: No module named fuzzy_rllib", 1, r"Install fuzzy-rllib\[cluster\]"),
        ("Starting\nError: The server does not answer.\n", 2, "On the cluster: The server does not answer.$"),
        ("", -9, "killed by signal 9"),
        ("", None, "Lost."),
    ],
)
def test_a_job_that_ends_before_its_checks_pass_is_an_error_with_its_cause(
    dashboard, sweep, tmp_path, log, exit_status, cause
):
    attempt = Attempt.numbered("mine", str(tmp_path / "fuzzy-store"), 1)
    add_job(dashboard, attempt, "FAILED", log, exit_status, listed=False)
    with pytest.raises(InputError, match=cause):
        fuzzy_rllib.submit(sweep, ["algorithm.lr=0.0123"], address=dashboard.address)
    [queued] = [body for method, _, _, body in dashboard.heard if method == "POST"]
    assert b"0.0123" not in queued
    assert not list(tmp_path.glob(".submitting-*"))


def test_status_shows_each_sweeps_latest_attempt_and_no_control_characters(dashboard, command):
    dashboard.answers["jobs/"].append({"submission_id": "theirs", "metadata": None})
    add_job(dashboard, Attempt.numbered("mine", "here", 1), "STOPPED")
    add_job(dashboard, Attempt.numbered("mine", "here", 2), "RUNNING", "  0:01  one\n  0:02  \x1b[2Jtwo\n")
    [row] = fuzzy_rllib.status(address=dashboard.address)
    assert (row["attempt"], row["state"], row["note"]) == (2, "running", "\x1b[2Jtwo")
    for words in (["status"], ["logs", "mine"]):
        status, out, _ = command(*words, "--address", dashboard.address)
        assert (status, "two" in out, "\x1b" in out) == (0, True, False)
    assert "Did you mean `mine`" in command("stop", "mien", "--address", dashboard.address)[2]
    add_job(dashboard, Attempt.numbered("mine", "there", 3), "PENDING")
    assert "Name one of their jobs" in command("stop", "mine", "--address", dashboard.address)[2]


def test_nodes_refuse_bad_options_before_starting_anything(command, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert (
            "needs the cluster's token" in command("cluster", "worker", "--address", f"127.0.0.1:{port}")[2]
        )
        monkeypatch.setenv("RAY_AUTH_TOKEN", "token")
        for words, cause in [
            (["local", "--dashboard-port", port], "Choose another with --dashboard-port"),
            (["local", "--resource", "licence"], "such as licence=2"),
            (["local", "--resource", "CPU=2"], "a name of your own"),
            (["worker", "--address", f"http://127.0.0.1:{port}"], "not a host and a port"),
            (["worker", "--address", f"127.0.0.1:{port}"], "not on loopback"),
        ]:
            status, _, err = command("cluster", *words)
            assert (status, cause in err) == (2, True), err
