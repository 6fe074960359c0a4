# How many fuzzy rules does CartPole need? Rule bases of three sizes against a linear and a neural policy.
name: quickstart
env: CartPole-v1
seeds: 10
algorithm: {name: ppo, env_steps: 32768}
policy: {name: tsk}
variants:
  fuzzy: {grid: {policy.rules: [2, 4, 8]}}
  linear: {policy: {rules: 1}}
  neural: {policy: {name: mlp, hidden: [64, 64]}}
compare:
  # Is each within 10 of the neural policy's return? How soon does each reach 475?
  - {baseline: neural, metric: return, margin: 10, threshold: 475}
select: {variants: [fuzzy]}
