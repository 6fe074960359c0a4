# Six rules make the one-legged robot hop. Needs the extra `mujoco`.
name: compact_hopper
env: Hopper-v5
seeds: 8
compile: false
algorithm:
  name: distill
  teacher: neural
  rounds: 8
  labelled_states: 4096
  env_steps: 150_000
  population: 16
  episodes: 1
  sigma: 0.03
policy: {name: tsk, rules: 6}
evaluation: {episodes: 100, validation_episodes: 8, validations: 3}
variants:
  fuzzy:
  linear: {policy: {rules: 1}}
  neural:
    algorithm:
      name: ppo
      env_steps: 500_000
      num_envs: 8
      rollout_steps: 4096
      minibatch_size: 256
      epochs: 10
      critic_hidden: [64, 64]
    policy: {name: mlp, activation: tanh}
    evaluation.validations: 10
compare:
  - {baseline: neural, metric: return, margin: 250}
  - {name: more than one rule, baseline: linear, variants: fuzzy, metric: return}
select: {variants: [fuzzy]}
