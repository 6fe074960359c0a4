# Four rules that each conclude one number. Reward is too rare here for PPO or DQN, so the teacher evolves.
name: compact_mountaincar
env: MountainCar-v0
seeds: 10
compile: false
algorithm: {name: distill, teacher: neural, rounds: 4, env_steps: 8_000_000, episodes: 16}
policy: {name: tsk, rules: 4, order: 0, output: command}
evaluation: {episodes: 100, validation_episodes: 64}
variants:
  fuzzy:
  linear: {policy: {rules: 1, order: 1}}
  neural:
    algorithm: {name: evolution, env_steps: 16_000_000, population: 64, episodes: 8, sigma: 0.1}
    policy: {name: mlp, hidden: [16], activation: tanh}
compare:
  - {baseline: neural, metric: return, margin: 2}
  - {name: more than one rule, baseline: linear, variants: fuzzy, metric: return}
select: {variants: [fuzzy]}
