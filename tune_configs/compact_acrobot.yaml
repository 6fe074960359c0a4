# Four rules swing the acrobot up.
name: compact_acrobot
env:
  id: Acrobot-v1
  inputs: [{}, {}, {}, {}, {range: [-4, 4]}, {range: [-8, 8]}]    # the declared velocities are never reached
seeds: 10
compile: false
algorithm: {name: distill, teacher: neural, tolerance: 0.005, env_steps: 3_000_000, episodes: 16}
policy: {name: tsk, rules: 4}
evaluation: {episodes: 100, validation_episodes: 128}
variants:
  fuzzy:
  linear: {policy: {rules: 1}}
  neural:
    algorithm: {name: ppo, env_steps: 800_000, lr: 2e-3, num_envs: 64, rollout_steps: 8192, minibatch_size: 512, epochs: 8}
    policy: {name: mlp, activation: tanh}
compare:
  - {baseline: neural, metric: return, margin: 5}
  - {name: more than one rule, baseline: linear, variants: fuzzy, metric: return}
select: {variants: [fuzzy]}
