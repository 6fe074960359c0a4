"""Sweeps with made-up scores, stored in real MLflow. Nothing here trains."""

import hashlib
import http.client
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from fuzzy_rllib.deploy.wording import RuleListing, RuleText
from fuzzy_rllib.records import (
    Comparison,
    CurvePoint,
    Evaluation,
    Failure,
    Family,
    Plan,
    PlannedRun,
    RunOutcome,
    Selection,
    Training,
    Variant,
)
from fuzzy_rllib.report.publishing import publish
from fuzzy_rllib.search.records import Search, SearchTrial
from fuzzy_rllib.tracking import database, remote
from fuzzy_rllib.tracking.server import postgres
from fuzzy_rllib.tracking.server.throwaway import throwaway_server
from fuzzy_rllib.tracking.store import Store


class MadeUp:
    """Builds records. A variant's `setting` decides its identities, and its conditions its evaluation's."""

    @staticmethod
    def variant(name, seeds=3, rules=2, setting=None, conditions=("default",), **fields):
        setting = name if setting is None else setting
        runs = [
            PlannedRun(seed=seed, identity=_digest(setting, seed), evaluation_identity=_digest(conditions))
            for seed in range(seeds)
        ]
        settings = {
            "env": {"id": "CartPole-v1", "kwargs": {}},
            "algorithm": {"name": "ppo", "setting": setting},
            "policy": {"name": "tsk", "rules": rules} if rules else {"name": "mlp", "hidden": [8, 8]},
            "evaluation": {"conditions": {name: {} for name in conditions}},
        }
        metrics = {"return": "max", "error": "min"}
        sizes = {"rules": rules, "parameters": 10 * (rules or 100)}
        return Variant(
            name=name,
            settings=settings,
            runs=runs,
            metrics=metrics,
            conditions=list(conditions),
            **sizes,
            **fields,
        )

    @staticmethod
    def plan(*variants, name="demo", metric="return", **family):
        """Every variant against the last, which may not win unless it is alone."""
        *others, baseline = variants
        comparisons = [
            Comparison(variant=other.name, baseline=baseline.name, condition=condition, metric=metric)
            for other in others
            for condition in other.conditions
        ]
        families = [Family(name="main", comparisons=comparisons, seeds_needed=6, **family)] if others else []
        contenders = [variant.name for variant in others or variants]
        select = Selection(metric=metric, condition=variants[0].conditions[0], variants=contenders)
        return Plan(
            name=name,
            source=f"name: {name}\n",
            overrides=[],
            variants=list(variants),
            families=families,
            select=select,
            warnings=[],
        )

    @staticmethod
    def curve(seed, final):
        return [
            CurvePoint(
                seed, 100 * step, 10 * step, {"validation/return": final * step / 4, "train/loss": 1 / step}
            )
            for step in range(1, 5)
        ]

    @staticmethod
    def outcome(variant, seed, score, validation=None, status="finished", trained=True, tables=None):
        """`return` averages `score` over two scenarios, and `error` is its negative."""
        weights = f"{variant.settings['algorithm']['setting']} {seed}".encode()
        reason = "the loss was NaN" if status == "diverged" else None
        training = Training(
            status, reason, 400, 40, 0.5, variant.parameters, variant.rules, _digest(weights), weights
        )
        validation = score if validation is None else validation
        evaluation = Evaluation(
            {condition: {"return": validation, "error": -validation} for condition in variant.conditions},
            {name: {"return": [score - 1, score + 1], "error": [-score] * 2} for name in variant.conditions},
            tables or {},
        )
        rule = RuleText(number=1, conditions=["<angle> is low"], conclusions=["action = 1"])
        listing = RuleListing(count=variant.rules or 0, notes=[], rules=[rule])
        files = {"rules.json": listing.model_dump_json().encode()} if variant.rules else {}
        return RunOutcome(seed, training if trained else None, evaluation, files=files)

    @classmethod
    def train(cls, writer, variant, scores):
        """A score is a number, the keywords of `outcome`, or None for a failure."""
        writer.start(variant, range(len(scores)))
        for seed, score in enumerate(scores):
            if score is None:
                writer.finish(
                    variant, RunOutcome(seed, failure=Failure("the tank burst", "Traceback: tank.py"))
                )
            else:
                writer.log_points(variant, cls.curve(seed, score if isinstance(score, int | float) else 100))
                keywords = score if isinstance(score, dict) else {"score": score}
                writer.finish(variant, cls.outcome(variant, seed, **keywords))

    @classmethod
    def sweep(cls, store, scores, rules=None, **plan):
        """Store a whole sweep, from each variant's scores by seed, and read it back."""
        variants = [cls.variant(name, len(scores[name]), (rules or {}).get(name, 2)) for name in scores]
        plan = cls.plan(*variants, **plan)
        with store.writing(plan) as writer:
            for variant in variants:
                cls.train(writer, variant, scores[variant.name])
        return store.read(plan.name)


def _digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@pytest.fixture(scope="session")
def made_up():
    return MadeUp


@pytest.fixture(scope="session")
def new_store(tmp_path_factory):
    """Makes empty stores by copying one, since MLflow takes over a second to build its tables."""
    empty = tmp_path_factory.mktemp("empty")
    database.create(empty / "mlflow.db")
    return lambda: Store(shutil.copytree(empty, tmp_path_factory.mktemp("store"), dirs_exist_ok=True))


@pytest.fixture
def store(new_store):
    return new_store()


@pytest.fixture(scope="session")
def served(new_store):
    """A store, with `fuzzy-rllib ui` serving it: its address also works as a tracking server's."""
    store = new_store()
    with serving(store) as (_, address):
        yield SimpleNamespace(store=store, address=address)


@contextmanager
def serving(store):
    words = [
        sys.executable,
        "-c",
        "from fuzzy_rllib.cli import main; main()",
        "ui",
        "--port",
        "0",
        *store.flags,
    ]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[1]
        finally:
            process.send_signal(signal.SIGINT)


@pytest.fixture(scope="session")
def serve():
    return serving


@pytest.fixture(scope="session")
def team():
    """The team server on PostgreSQL. Its `store` is logged in as admin."""
    if postgres.programs() is None:
        pytest.skip("PostgreSQL is not installed")
    pytest.importorskip("flask_wtf", reason="the `server` extra is not installed")
    with throwaway_server() as server:
        server.store = Store(tracking_uri=server.address.replace("://", f"://admin:{server.password}@"))
        yield server


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fate = self.server.fate(self.command, self.path, body)
        self.close_connection = fate is not None
        if fate != "lost":
            server = http.client.HTTPConnection(self.server.target)
            server.request(self.command, self.path, body, dict(self.headers))
            answer = server.getresponse()
            content = answer.read()
            server.close()
        if fate is None:
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = relay


@pytest.fixture
def network(team, monkeypatch):
    """A way to the team server. `fate(method, path, body)` says if a request is "lost" or "unanswered"."""
    monkeypatch.setattr(remote, "RETRY_SECONDS", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Relay) as relay:
        relay.target, relay.fate = team.address.removeprefix("http://"), lambda *_: None
        relay.store = Store(tracking_uri=f"http://admin:{team.password}@127.0.0.1:{relay.server_port}")
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        yield relay
        relay.shutdown()


@pytest.fixture
def name(request):
    """For a sweep on a server, which tests share."""
    return request.node.originalname


@pytest.fixture
def closed_port():
    """A port that this test holds, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="session")
def odd_name():
    return '=<img src=x> "é" $\\bad$ & *_'


@pytest.fixture(scope="session")
def showcase(served, odd_name):
    """A published sweep with something for every part of the report, in the served store."""
    trials = [
        SearchTrial(
            number=k, values={"policy.rules": k + 1}, status="finished", score=410 + 10 * k, rules=k + 1
        )
        for k in range(8)
    ]
    trials.append(SearchTrial(number=8, values={"policy.rules": 9}, status="stopped", rung_scores=[90]))
    trials.append(SearchTrial(number=9, values={"policy.rules": 10}, status="failed", reason="diverged"))
    search = Search(
        **{"identity": "s", "trials": 10, "batch": 2, "seeds": [100], "sampler_seed": 0, "rungs": [0.5]},
        **{"metric": "return", "direction": "max", "condition": "default", "score": "checkpoint"},
        **{"fewest_rules": True, "tolerance": 0, "base": {}, "while_tuning": {}, "winner": trials[7]},
        space={"policy.rules": {"integers": [1, 10]}},
    )
    lowest_scores = {"fuzzy/rules=1": 300, "fuzzy/rules=4": 490, odd_name: 400, "neural": 480}
    variants = [
        MadeUp.variant(name, 8, rules, search=search if name == odd_name else None)
        for name, rules in zip(lowest_scores, (1, 4, 8, None), strict=True)
    ]
    plan = MadeUp.plan(*variants, name="showcase", margin=20, threshold=350)
    plan.families.append(
        Family(name="ablations", comparisons=plan.families[0].comparisons[:1], ablation=True)
    )
    plan.overrides.append("algorithm.note=a b")
    with served.store.writing(plan) as writer:
        for trial in trials:
            writer.log_trial(variants[2], trial)
        for variant in variants:
            MadeUp.train(writer, variant, [lowest_scores[variant.name] + seed for seed in range(8)])
    publish(served.store.read(plan.name))
    return served.store.read(plan.name)
