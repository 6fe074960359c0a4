# Four rules land the craft with throttled engines. Needs the extra `box2d`.
name: compact_lunarlander_continuous
env:
  id: LunarLanderContinuous-v3
  inputs:    # where it flies; the declared ranges are up to ten times as wide
    [{range: [-1, 1]}, {range: [0, 1.5]}, {range: [-1, 1]}, {range: [-1, 1]}, {range: [-0.5, 0.5]}, {range: [-1, 1]}, {}, {}]
seeds: 8
compile: false
algorithm: {name: distill, teacher: neural, env_steps: 1_800_000, episodes: 2, sigma: 0.08}
policy: {name: tsk, rules: 4}
evaluation: {episodes: 100, validation_episodes: 32, validations: 5}
variants:
  fuzzy:
  linear: {policy: {rules: 1}, algorithm.env_steps: 600_000}    # it has a quarter of the numbers to tune
  neural:
    algorithm:
      name: ppo
      env_steps: 800_000
      gamma: 0.995
      rollout_steps: 4096
      minibatch_size: 256
      epochs: 8
      initial_std: 0.7
      critic_hidden: [64, 64]
    policy: {name: mlp, activation: tanh}
compare:
  - {baseline: neural, metric: return, margin: 10}
  - {name: more than one rule, baseline: linear, variants: fuzzy, metric: return}
select: {variants: [fuzzy]}
