"""Random policies of every kind as bundles, and one store of real runs."""

import shutil

import numpy as np
import pytest
import torch

from fuzzy_rllib.deploy.artifacts import record
from fuzzy_rllib.deploy.bundle import assemble
from fuzzy_rllib.deploy.extraction import rule_system
from fuzzy_rllib.deploy.manifest import Condition, Episodes, Manifest, Objective, Provenance
from fuzzy_rllib.deploy.output import write_files
from fuzzy_rllib.deploy.pulling import pull
from fuzzy_rllib.deploy.registering import register_winner
from fuzzy_rllib.deploy.tracing import traced_onnx
from fuzzy_rllib.envs.task import ContinuousActions, DiscreteActions, Input, Task
from fuzzy_rllib.policies.controller import Controller
from fuzzy_rllib.policies.linked import LinkedRules
from fuzzy_rllib.policies.registry import policy_settings
from fuzzy_rllib.sweep.planning import make_plan
from fuzzy_rllib.sweep.user_code import importable
from fuzzy_rllib.tracking.store import Store

INPUTS = [
    Input(name="angle", unit="rad", range=(-0.3, 0.5)),
    Input(name="speed", unit="m/s", range=(-4, 4)),
    Input(name="pressure", unit="kPa", range=(90, 110)),
    Input(name="level", range=(0, 1)),
]
ACTIONS = {
    "discrete": DiscreteActions(count=3, start=-1, values=[-7, 0.5, 9], unit="N"),
    "continuous": ContinuousActions(low=[-50, 0.1], high=[50, 0.7], unit="N m"),
    "single": ContinuousActions(low=[-2], high=[3]),
}


class Made:
    """A policy with random weights, and its bundle."""

    def __init__(self, section, actions, inputs=INPUTS, shape=None):
        links = [[0, 1], [3, 2]] if actions == "continuous" and len(inputs) == 4 else []
        self.task = Task(inputs=inputs, actions=ACTIONS[actions], metrics={"return": "max"}, links=links)
        settings = policy_settings(section)
        with torch.random.fork_rng(), torch.no_grad():
            torch.manual_seed(0)
            self.policy = settings.build(self.task)
            (shape or _randomise)(self.policy)
        self.controller = Controller(self.policy, self.task)
        low, high = np.transpose([entry.range for entry in inputs])
        unit = np.random.default_rng(1).uniform(-0.25, 1.25, (200, len(inputs)))
        self.states = (low + (high - low) * unit).astype(np.float32)
        self.recording = record(self.controller, self.task, self.states[:64])
        self.system = rule_system(self.policy, self.task)
        episodes = Episodes(reset_seeds=[0], scores={"return": 0})
        texts = dict.fromkeys(["run_id", "chosen_because", "status", "weights_sha256", "software"], "")
        self.manifest = Manifest(
            provenance=Provenance(
                sweep=inputs[0].name,
                variant="v",
                seed=0,
                env_steps=0,
                updates=0,
                policy=section,
                algorithm={},
                **texts,
            ),
            spaces=self.task,
            covered=None,
            environment="no_such_plant:Plant-v0",
            objective=Objective(metric="return", condition="default"),
            conditions={"default": Condition(keywords={}, validation=episodes, test=episodes)},
            rules=self.system,
        )

    def write(self, folder):
        onnx = None if self.system else traced_onnx(self.controller, self.task.obs_dim)
        self.bundle = assemble(self.manifest, self.recording, onnx)
        write_files(folder, self.bundle.files)
        self.folder = folder
        return self

    def expected(self, states):
        return self.controller(torch.from_numpy(states)).numpy()


def _randomise(policy):
    for parameter in policy.parameters():
        if parameter.requires_grad:
            parameter += 0.3 * torch.randn_like(parameter)
    if isinstance(policy, LinkedRules):
        if not policy.alive.any():  # one that grows its rules: 30 in the first link, fewer in the next
            for link, count in zip(range(len(policy.centres)), (30, 17), strict=False):
                policy.centres[link, :, :count] = torch.rand_like(policy.centres[link, :, :count])
            if hasattr(policy, "widths"):
                policy.widths[:] = 0.1 + 0.2 * torch.rand_like(policy.widths)
        policy.consequents[:] = torch.randn_like(policy.consequents) * policy.alive.unsqueeze(1)


@pytest.fixture(scope="session")
def make(tmp_path_factory):
    return lambda *arguments, **keywords: Made(*arguments, **keywords).write(
        tmp_path_factory.mktemp("bundle")
    )


SWEEP = """
name: "it's a/b"
env: fuzzy_rllib/MassSpringDamper-v0
seeds: 2
algorithm: {name: ppo, env_steps: 256, rollout_steps: 256, epochs: 1}
policy: {name: tsk, rules: 3}
evaluation:
  episodes: 3
  validations: 1
  validation_episodes: 2
  conditions: {nominal: {regime: nominal}, stress: {regime: stress}}
variants:
  learned: {}
  table: {algorithm: {name: none}, policy: {name: fuzzy_pd}}
  own: {seeds: 1, policy: {name: "own_policy:Net"}}
select: {metric: mae, condition: nominal, variants: [learned, table]}
"""
OWN_POLICY = """
from torch import nn

class Net(nn.Sequential):
    def __init__(self, obs_dim, out_dim):
        super().__init__(nn.Linear(obs_dim, 8), nn.GELU(), nn.Linear(8, out_dim))
"""


def _run(sweep, store, overrides=()):
    """What `run` does, in this process."""
    from fuzzy_rllib.running.trial import CohortJob, run_cohort

    plan = make_plan(sweep, overrides)
    with store.writing(plan) as writer, importable(sweep.parent, [each.settings for each in plan.variants]):
        for variant in plan.variants:
            if seeds := [run.seed for run in variant.runs if writer.need(run)]:
                writer.start(variant, seeds)
                for outcome in run_cohort(CohortJob(variant.settings, seeds), lambda _: None, debug=True):
                    writer.finish(variant, outcome)
    return register_winner(store.read(plan.name))


class Trained:
    name = "it's a/b"

    def __init__(self, folder):
        self.file, self.store = folder / "code" / "sweep.yaml", Store(folder / "store")

    def run(self, *overrides):
        return _run(self.file, self.store, overrides)

    def pull(self, out, name=name, **keywords):
        return pull(name, out, store=self.store.folder, **keywords)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    sweep = Trained(tmp_path_factory.mktemp("trained"))
    sweep.file.parent.mkdir()
    sweep.file.write_text(SWEEP)
    sweep.file.with_name("own_policy.py").write_text(OWN_POLICY)
    sweep.registration = sweep.run()
    return sweep


@pytest.fixture
def moved(trained, tmp_path):
    """A copy of the store, to change."""
    return Trained(shutil.copytree(trained.store.folder.parent, tmp_path / "moved"))


@pytest.fixture(scope="session")
def table(trained, tmp_path_factory):
    """The bundle of the hand-made 25-rule controller."""
    out = tmp_path_factory.mktemp("table")
    trained.pull(out, variant="table")
    return out
