# The sweep that sweep.py times: 4 variants x 10 seeds. The last variant is the baseline.
name: benchmark
env: CartPole-v1
seeds: 10
algorithm: {name: ppo, env_steps: 32768}
policy: {name: tsk}
variants:
  fuzzy: {grid: {policy.rules: [2, 4]}}
  linear: {policy: {rules: 1}}
  neural: {policy: {name: mlp, hidden: [64, 64]}}
compare:
  - {baseline: neural, metric: return}
