# Two rules balance the pole after 2,048 updates. PPO trains them directly; no teacher is needed.
name: compact_cartpole
env: CartPole-v1
seeds: 10
compile: false
algorithm: {name: ppo, updates: 2048, epochs: 2, lr: 0.02, entropy_weight: 0.02}
policy: {name: tsk, rules: 2}
evaluation: {episodes: 100, validation_episodes: 100, validations: 8}
variants:
  fuzzy:
  linear: {policy: {rules: 1}}
  neural: {policy: {name: mlp}, algorithm.lr: 1e-3}
compare:
  - {baseline: neural, metric: return, margin: 10}
  - {name: more than one rule, baseline: linear, variants: fuzzy, metric: return}
select: {variants: [fuzzy]}
