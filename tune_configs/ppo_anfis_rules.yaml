# How many rules PPO-ANFIS needs: the settings of ppo_anfis_cartpole, for the 20,000 updates of the paper's claim.
name: ppo_anfis_rules
env: CartPole-v1
seeds: [9, 42, 109, 131, 0, 1, 2, 3, 4, 5]
algorithm:
  name: ppo
  env_steps: 640_000                         # 20,000 updates, at 64 per rollout
  lr: 1e-5
  critic_lr: 1e-5
  gamma: 0.99
  clip: 0.2
  entropy_weight: 0.02
  minibatch_size: 64
  rollout_steps: 2048
  max_grad_norm: 10
  critic_hidden: [64, 32]
  epochs: 2
  gae_lambda: 1
  value_weight: 0.0325
  normalise_advantages: false
policy: {name: anfis, hidden: [128, 127], reading: features, scale_inputs: true}
evaluation: {checkpoint: last, validations: 10, validation_episodes: 10, episodes: 100}
variants:
  anfis: {grid: {policy.rules: [1, 2, 4, 8, 16, 32]}}
compare:
  # 25 is the gap between CartPole's maximum and the 475 at which it counts as solved.
  - {baseline: anfis/rules=16, metric: return, margin: 25, threshold: 500}
