# PPO-ANFIS (Shankar, Louw and Cohen, arXiv 2507.01039) against its baselines, for 100,000 updates each.
name: ppo_anfis_cartpole
env: CartPole-v1
seeds: [9, 42, 109, 131, 0, 1, 2, 3, 4, 5]   # the paper's four cannot reach significance, so six more
compile: false                               # as published; `true` is faster, and rounds differently
algorithm:
  name: ppo
  env_steps: 3_200_000                       # 100,000 updates, at 64 per rollout
  # As the paper states:
  lr: 1e-5
  critic_lr: 1e-5
  gamma: 0.99
  clip: 0.2
  entropy_weight: 0.02
  minibatch_size: 64
  rollout_steps: 2048
  max_grad_norm: 10
  critic_hidden: [64, 32]
  # The winner of ppo_anfis_search, as are `reading` and `scale_inputs` below:
  epochs: 2
  gae_lambda: 1
  value_weight: 0.0325
  normalise_advantages: false
policy: {name: anfis, rules: 16, hidden: [128, 127], reading: features, scale_inputs: true}
evaluation: {checkpoint: last, validations: 50, validation_episodes: 10, episodes: 100}
variants:
  ppo_anfis:
  ppo_mlp:
    policy: {name: mlp, hidden: [155, 155]}  # 25,267 parameters, against 25,183
  anfis_dqn:                                 # after Zander et al. (2023), the paper's baseline
    algorithm: &dqn
      name: dqn
      env_steps: 100_000
      lr: 1e-3
      gamma: 0.99
      batch_size: 128
      replay_size: 10_000
      learning_starts: 1000
      target_interval: 100
      epsilon_end: 0.01
      epsilon_fraction: 0.2
      double: false
      loss: mse
      max_grad_norm: 10
    policy: {reading: per_output, scale_inputs: false}
  dqn:
    algorithm: *dqn
    policy: {name: mlp, hidden: [128, 128], scale_inputs: false}
compare:
  - {baseline: ppo_anfis, metric: return, threshold: 500}
