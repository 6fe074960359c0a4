"""The team server as a team uses it: the real command, on PostgreSQL."""

import io
import json
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import psutil
import pytest
import requests
from mlflow.exceptions import MlflowException
from mlflow.utils import credentials

from fuzzy_rllib.cluster import job
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import Failure, RunOutcome
from fuzzy_rllib.tracking.credentials import hide
from fuzzy_rllib.tracking.server.accounts import Accounts
from fuzzy_rllib.tracking.server.serving import _reachable
from fuzzy_rllib.tracking.store import Store

ROOT = Path(__file__).parents[2]
PASSWORDS = {"ada": "p@ss/w#rd: of ada", "bob": "the password of bob"}


@pytest.fixture
def log_in(team, monkeypatch):
    def log_in(user, password=None):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", team.address)
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password or PASSWORDS.get(user, team.password))

    return log_in


@pytest.fixture
def type_in(monkeypatch):
    return lambda line: monkeypatch.setattr("sys.stdin", io.StringIO(f"{line}\n"))


def test_teammates_read_each_others_sweeps_and_run_those_shared_with_them(log_in, type_in, command, made_up):
    log_in("admin")
    for user, password in PASSWORDS.items():
        type_in(password)
        assert command("account", "add", user)[0] == 0
    assert command("account", "list")[1].split() == ["ada", "admin", "bob"]
    log_in("ada")
    run_id = made_up.sweep(Store(), {"fuzzy": [8, None]}, name="adas").runs()[1].run_id

    log_in("bob")
    assert [row["status"] for row in json.loads(command("results", "adas", "--json")[1])] == [
        "finished",
        "failed",
    ]
    (row,) = [row for row in json.loads(command("list", "--json")[1]) if row["name"] == "adas"]
    assert (row["owner"], row["state"]) == ("ada", "failed")
    with pytest.raises(InputError, match=r"'bob' may not write the sweep 'adas'.*Choose another `name`"):
        made_up.sweep(Store(), {"fuzzy": [1, 2]}, name="adas")
    with pytest.raises(InputError, match="does not let 'bob' do that"):
        Store().open().drop_metrics(run_id, ["validation/return"])
    theirs, own = Store().read("adas"), made_up.sweep(Store(), {"fuzzy": [8]}, name="bobs")
    with pytest.raises(InputError, match="does not let 'bob' do that"):
        theirs.experiment.artifacts(theirs.experiment.summary).write({"plan.json": b""})
    with pytest.raises(InputError, match="Invalid path"):
        own.experiment.artifacts(own.experiment.summary).write({"../../../elsewhere": b""})
    type_in("a password for eve")
    assert "Only admin may do that" in command("account", "add", "eve")[2]
    assert "Only an owner of 'adas'" in command("share", "adas", "bob")[2]

    log_in("ada")
    assert [command("share", "adas", "bob")[0] for _ in range(2)] == [0, 0]
    log_in("bob")
    assert made_up.sweep(Store(), {"fuzzy": [8, 5]}, name="adas").runs()[1].run_id == run_id
    log_in("ada")
    assert command("share", "adas", "bob", "--revoke")[0] == 0
    log_in("bob")
    with pytest.raises(InputError, match="may not write"):
        made_up.sweep(Store(), {"fuzzy": [1, 2]}, name="adas")

    type_in("the new password of bob")
    assert command("account", "password", "bob")[0] == 0
    assert "wrong name or password" in command("list")[2]
    log_in("admin")
    assert command("account", "remove", "ada")[0] == 0
    log_in("bob", "the new password of bob")
    assert command("results", "adas")[0] == 0
    log_in("ada")
    assert "wrong name or password" in command("list")[2]


def test_nothing_is_served_without_a_login(team, command):
    for path in ("/", "/api/2.0/mlflow/experiments/search", "/api/2.0/mlflow-artifacts/artifacts/1/x"):
        assert requests.get(team.address + path).status_code == 401
    status, _, error = command("list", "--tracking-uri", team.address)
    assert (status, "wants a login. Set MLFLOW_TRACKING_USERNAME and" in error) == (2, True)


def test_its_pages_work_under_any_name_and_no_other_sites_do(team):
    def search(origin):
        address = f"{team.address}/ajax-api/2.0/mlflow/runs/search"
        headers = {"Host": "team.example:5000", "Origin": origin}
        return requests.post(address, json={"experiment_ids": ["0"]}, headers=headers, auth=team.store.login)

    assert (search("http://team.example:5000").status_code, search("http://other.example").status_code) == (
        200,
        403,
    )


def test_there_is_no_default_password(command, tmp_path, monkeypatch):
    pytest.importorskip("flask_wtf", reason="the `server` extra is not installed")
    for password, complaint in (("", "no default password"), ("short", "at least 12 characters")):
        monkeypatch.setenv("MLFLOW_AUTH_ADMIN_PASSWORD", password)
        status, _, error = command("server", "--data", tmp_path / "data")
        assert (status, complaint in error, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize("address", ["http://ada:{}@HOST", "ada:{}@HOST", "postgresql://ada:{}@HOST/db"])
@pytest.mark.parametrize("password", ["s3cret-word", "s3cret/w@rd#?", "s3cret%2Fword"])
def test_a_password_in_an_address_is_never_shown(address, password, closed_port):
    address = address.format(password).replace("HOST", f"127.0.0.1:{closed_port}")
    attempts = [lambda: Store(tracking_uri=address).check(), lambda: _reachable(address)]
    for attempt in attempts + [lambda: Store(address)] * ("://" in address):
        with pytest.raises(InputError) as raised:
            attempt()
        assert "s3cret" not in "".join(traceback.format_exception(raised.value))
    if address.startswith("http"):
        store = Store(tracking_uri=address)
        assert "s3cret" not in repr(vars(store))
        assert store.environment()["MLFLOW_TRACKING_PASSWORD"] == password.replace("%2F", "/")


def test_an_at_sign_in_a_path_is_never_taken_for_a_login():
    store = Store(tracking_uri="https://hub.example/user/ada@uni.example/proxy/5000")
    assert (store.uri, store.login) == ("https://hub.example/user/ada@uni.example/proxy/5000", None)
    for start in ("hub.example:8000", "[::1]:8000", "ada:s3cret@hub.example"):
        with pytest.raises(InputError, match=r"^The address can be read in two ways"):
            Store(tracking_uri=f"https://{start}/user/ada@uni.example/proxy/5000")


@pytest.fixture
def credentials_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".mlflow").mkdir()
    (tmp_path / ".mlflow" / "credentials").write_text("[mlflow]\nmlflow_tracking_password = kept-in-a-file")


def test_a_password_from_the_credentials_file_is_hidden_too(credentials_file):
    Store(tracking_uri="http://team.example").environment()
    assert hide("cannot use kept-in-a-file") == "cannot use ***"


def test_a_job_sends_no_login_but_its_clients(credentials_file, closed_port, monkeypatch):
    monkeypatch.setattr(credentials, "_get_credentials_path", credentials._get_credentials_path)  # to restore
    store = Store(tracking_uri=f"http://127.0.0.1:{closed_port}")
    with pytest.raises(InputError, match="does not answer"):
        job._check_server(store)
    assert store.environment() == {"MLFLOW_TRACKING_URI": store.uri}


def test_no_account_chooses_where_the_server_keeps_files(team, name, tmp_path):
    with pytest.raises(MlflowException, match="keeps all artifacts itself"):
        team.store.client.create_experiment(name, artifact_location=str(tmp_path))


def test_sharing_covers_the_sweeps_model_and_no_other_of_that_name(team, made_up):
    admin, client = Accounts(team.store.uri_with_login()), team.store.client
    admin.add("cleo", "password-of-cleo")
    cleo = Store(tracking_uri=team.address.replace("://", "://cleo:password-of-cleo@")).open()
    made_up.sweep(team.store, {"fuzzy": [8]}, name="namesake")
    client.create_registered_model("namesake")
    admin.share("namesake", "cleo")
    with pytest.raises(InputError, match="does not let 'cleo'"):
        cleo.post("registered-models/set-tag", name="namesake", key="by", value="cleo")
    client.set_registered_model_tag("namesake", "fuzzy.format", "1")
    admin.share("namesake", "cleo")
    cleo.post("registered-models/set-tag", name="namesake", key="by", value="cleo")
    assert client.get_registered_model("namesake").tags["by"] == "cleo"
    admin.remove("cleo")


def test_no_secret_reaches_the_record_a_log_or_a_process_list(
    team, made_up, name, command, tmp_path, monkeypatch
):
    secrets = {"RAY_AUTH_TOKEN": "the-token-of-ray", "MLFLOW_TRACKING_TOKEN": "the-token-of-mlflow"}
    for variable, secret in secrets.items():
        monkeypatch.setenv(variable, secret)
    (temp := tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temp))
    variant, blurted = made_up.variant("fuzzy", 2), f"cannot use {secrets} or {team.password}\0"
    with team.store.writing(made_up.plan(variant, name=name)) as writer:
        made_up.train(writer, variant, [8])
        writer.finish(variant, RunOutcome(1, failure=Failure(blurted, blurted)))
    assert (
        command("report", name, "--out", tmp_path / "r.html", "--tracking-uri", team.store.uri_with_login())[
            0
        ]
        == 0
    )

    server = psutil.Process(team.process.pid)
    texts = [path.read_bytes() for path in (*team.data.rglob("*"), tmp_path / "r.html") if path.is_file()]
    texts += [repr(each.cmdline()).encode() for each in (server, *server.children(recursive=True))]
    assert any(b"cannot use {'RAY_AUTH_TOKEN': '***'" in text for text in texts)
    assert not [
        secret for secret in (team.password, *secrets.values()) for text in texts if secret.encode() in text
    ]
    assert list(temp.iterdir()) == []
    assert hide("postgresql://team:pw@db/x failed") == "postgresql://db/x failed"


def test_a_killed_server_takes_its_database_along_and_starts_again(team, made_up, name):
    made_up.sweep(team.store, {"fuzzy": [8]}, name=name)
    server = psutil.Process(team.process.pid)
    family = server.children(recursive=True)
    listening = [
        each.laddr for process in (server, *family) for each in process.net_connections() if not each.raddr
    ]
    assert [f"http://{ip}:{port}" for ip, port in listening] == [team.address]
    team.process.kill()
    team.process.communicate()
    team.start()
    assert all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in family)
    assert team.store.read(name).runs()[0].score("default", "return") == 8


def test_the_folder_named_mlflow_holds_no_python():
    """With an `__init__.py` it would shadow the real package."""
    assert list((ROOT / "mlflow").rglob("*.py")) == []
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
    shown = subprocess.run(
        [ROOT / "mlflow" / "start.sh", "--help"], env=os.environ | path, capture_output=True, text=True
    )
    assert "behind a login" in shown.stdout
