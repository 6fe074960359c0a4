"""SBX and rejax, set to the work of `trainers.py`. This runs in their environment, without fuzzy-rllib.

Neither has fuzzy policies, so each trains a perceptron with the hidden layers of ours.
"""

import json
import sys
from types import SimpleNamespace
from typing import Any

from timing import Advance, Workload, on_one_core, timed


def sbx(workload: Workload, seeds: int) -> Advance:
    import sbx
    from flax import linen
    from rejax.networks import DiscreteQNetwork
    from stable_baselines3.common.env_util import make_vec_env

    env, ours, hidden = _sections(workload)
    envs = make_vec_env(env, n_envs=ours.num_envs)
    if ours.name == "ppo":
        model = sbx.PPO(
            "MlpPolicy",
            envs,
            learning_rate=ours.lr,
            n_steps=ours.rollout_steps // ours.num_envs,
            batch_size=ours.minibatch_size,
            n_epochs=ours.epochs,
            policy_kwargs={"net_arch": {"pi": hidden, "vf": ours.critic_hidden}, "activation_fn": linen.relu},
        )
    else:
        # Its own network always has two layers of one width.
        sbx.dqn.policies.QNetwork = lambda n_actions, **_: DiscreteQNetwork(hidden, linen.relu, n_actions)
        model = sbx.DQN(
            "MlpPolicy",
            envs,
            learning_rate=ours.lr,
            batch_size=ours.batch_size,
            learning_starts=ours.learning_starts,
            buffer_size=ours.replay_size,
            train_freq=1,
        )
    return lambda steps: model.learn(steps, reset_num_timesteps=False)


def rejax(workload: Workload, seeds: int) -> Advance:
    """Whole training runs under `vmap`, as its documentation has it, with no evaluation."""
    import jax
    import rejax
    from flax import linen

    env, ours, hidden = _sections(workload)
    steps = workload.timed_steps
    shared = {
        "env": env,
        "learning_rate": ours.lr,
        "max_grad_norm": ours.max_grad_norm,
        "num_envs": ours.num_envs,
        "total_timesteps": steps,
        "eval_freq": steps,
        "skip_initial_evaluation": True,
    }
    if ours.name == "ppo":
        trainer = rejax.PPO.create(
            agent_kwargs={"hidden_layer_sizes": hidden, "activation": "relu"},
            num_steps=ours.rollout_steps // ours.num_envs,
            num_minibatches=ours.rollout_steps // ours.minibatch_size,
            num_epochs=ours.epochs,
            **shared,
        )
        critic = trainer.critic.clone(hidden_layer_sizes=tuple(ours.critic_hidden), activation=linen.tanh)
        trainer = trainer.replace(critic=critic)
    else:
        trainer = rejax.DQN.create(
            agent_kwargs={"activation": "relu"},
            batch_size=ours.batch_size,
            fill_buffer=0,
            buffer_size=ours.replay_size,
            target_update_freq=ours.target_interval,
            polyak=0.0,
            **shared,
        )
        trainer = trainer.replace(agent=trainer.agent.clone(hidden_layer_sizes=hidden))
    trainer = trainer.replace(eval_callback=lambda *_: ())

    def train(key: Any) -> list[Any]:
        return jax.tree.leaves(trainer.train(key)[0])

    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    compiled, argument = (jax.jit(jax.vmap(train)), keys) if seeds > 1 else (jax.jit(train), keys[0])
    return lambda _: jax.block_until_ready(compiled(argument))  # its length is compiled in


def _sections(workload: Workload) -> tuple[str, SimpleNamespace, tuple[int, ...]]:
    settings = workload.settings
    return (
        settings["env"]["id"],
        SimpleNamespace(**settings["algorithm"]),
        tuple(settings["policy"]["hidden"]),
    )


if __name__ == "__main__":
    on_one_core()  # before JAX sizes its thread pools
    name, workload, seeds = sys.argv[1], Workload(*json.loads(sys.argv[2])), int(sys.argv[3])
    print(json.dumps(timed(globals()[name](workload, seeds), workload, seeds)))
