# Six rules land the craft. Needs the extra `box2d`.
name: compact_lunarlander
env:
  id: LunarLander-v3
  inputs:    # where it flies; the declared ranges are up to ten times as wide
    [{range: [-1, 1]}, {range: [0, 1.5]}, {range: [-1, 1]}, {range: [-1, 1]}, {range: [-0.5, 0.5]}, {range: [-1, 1]}, {}, {}]
seeds: 8
compile: false
algorithm: {name: distill, teacher: neural, env_steps: 300_000, population: 16, episodes: 2, sigma: 0.05}
policy: {name: tsk, rules: 6}
evaluation: {episodes: 100, validation_episodes: 32, validations: 4}
variants:
  fuzzy:
  linear: {policy: {rules: 1}}
  neural:
    algorithm:
      name: ppo
      env_steps: 800_000
      gamma: 0.995
      rollout_steps: 4096
      minibatch_size: 256
      epochs: 8
      entropy_weight: 0.005
      critic_hidden: [64, 64]
    policy: {name: mlp, activation: tanh}
compare:
  - {baseline: neural, metric: return, margin: 10}
  - {name: more than one rule, baseline: linear, variants: fuzzy, metric: return}
select: {variants: [fuzzy]}
