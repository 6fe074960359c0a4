import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from fuzzy_rllib.execution.local_ray import quiet_environment

FUZZY = [{"name": "tsk"}, {"name": "tsk_grid", "learn_premises": True}, {"name": "anfis", "hidden": [16]}]


def stock_update(config, member, columns, updates):
    """The member's weights after stock RLlib's Learner has taken some steps on one batch."""
    config.rl_module(rl_module_spec=RLModuleSpec(module_class=type(member), model_config=member.model_config))
    learner = config.build_learner(
        spaces={DEFAULT_MODULE_ID: (member.observation_space, member.action_space)}
    )
    learner.module[DEFAULT_MODULE_ID].load_state_dict(member.state_dict())
    for _ in range(updates):
        batch = SampleBatch({name: column.detach().numpy() for name, column in columns.items()})
        learner.update(batch=MultiAgentBatch({DEFAULT_MODULE_ID: batch}, len(batch)), timesteps={})
    return learner.module[DEFAULT_MODULE_ID].state_dict()


def assert_same_step(before, ours, theirs):
    """Compare the steps, not the weights, which would agree even if nothing had moved."""
    steps = [
        torch.cat([(after[name] - before[name]).flatten() for name in before]) for after in (ours, theirs)
    ]
    assert steps[1].abs().max() > 1e-3
    assert (steps[0] - steps[1]).norm() < 2e-3 * steps[1].norm()


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("policy", [*FUZZY, {"name": "mlp"}], ids=str)
def test_a_ppo_update_matches_the_stock_learner(build, env, policy):
    # Several steps on one batch move the ratio past its clip, and show Adam more than the gradient's sign.
    settings = {"name": "ppo", "rollout_steps": 64, "epochs": 4, "lr": 0.01, "critic_lr": 0.01}
    algorithm = build(env, settings | {"entropy_weight": 0.05, "clip": 0.02}, policy, seeds=[0, 1, 2])
    before, batch = algorithm.learner.stack.member(1), algorithm.runner.sample()
    algorithm.learner.update(batch=batch)

    config = PPOConfig().training(
        lr=0.01,
        clip_param=0.02,
        entropy_coeff=0.05,
        vf_loss_coeff=0.5,
        vf_clip_param=float("inf"),
        use_kl_loss=False,
        grad_clip=0.5,
    )
    columns = {name: column[1] for name, column in batch.items()}
    columns["action_dist_inputs"] = before.distribution_inputs(columns["obs"])
    theirs = stock_update(config, before, columns, updates=4)
    assert_same_step(before.state_dict(), algorithm.learner.stack.member(1).state_dict(), theirs)


@pytest.mark.parametrize(("loss", "double"), [("huber", True), ("mse", False)])
@pytest.mark.parametrize("policy", [*FUZZY, {"name": "mlp"}], ids=str)
def test_a_dqn_update_matches_the_stock_learner(build, policy, loss, double):
    settings = {"name": "dqn", "learning_starts": 100, "lr": 0.01, "max_grad_norm": 0.5}
    algorithm = build("CartPole-v1", settings | {"loss": loss, "double": double}, policy, seeds=[0, 1, 2])
    for _ in range(100):
        algorithm.iterate()
    before, batch = algorithm.learner.stack.member(1), algorithm.replay.sample()
    assert batch["terminateds"][1].any()
    for _ in range(4):
        algorithm.learner.update(batch=batch)

    config = DQNConfig().training(lr=0.01, grad_clip=0.5, td_error_loss_fn=loss, double_q=double)
    columns = {name: column[1] for name, column in batch.items()}
    theirs = stock_update(
        config, before, columns | {"weights": torch.ones(64), "n_step": torch.ones(64)}, updates=4
    )
    assert_same_step(before.state_dict(), algorithm.learner.stack.member(1).state_dict(), theirs)


EVERY_FUZZY_MODULE_TRAINS = """
for policy in {policies}:
    for config, module in [(ppo, PPOModule), (dqn, DQNModule)]:
        config = config.copy(copy_frozen=False).rl_module(rl_module_spec=module.spec("CartPole-v1", policy))
        algorithm = config.build_algo()
        before = [each.clone() for each in algorithm.get_module().policy.parameters()]
        algorithm.train()
        after = list(algorithm.get_module().policy.parameters())
        assert all(new.isfinite().all() and not new.equal(old) for old, new in zip(before, after)), policy
        print("trained")
"""


def test_each_fuzzy_module_trains_in_the_stock_configs_that_the_docs_show(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "algorithms.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    script = "import ray; ray.init(address='local', num_cpus=1, include_dashboard=False)\n"
    script += example + EVERY_FUZZY_MODULE_TRAINS.format(policies=FUZZY)
    done = subprocess.run(
        [sys.executable, "-c", script], env=quiet_environment(tmp_path), capture_output=True, text=True
    )
    assert done.stdout.count("trained") == 6, done.stderr
