# What Shankar, Louw and Cohen (arXiv 2507.01039) leave unstated about PPO-ANFIS, searched on seeds of its own.
# The winner is then held to their claim: a return of 500 on every seed by 20,000 updates.
name: ppo_anfis_search
env: CartPole-v1
seeds: [9, 42, 109, 131, 0, 1, 2, 3, 4, 5]   # the paper's four, and six more
algorithm:                                   # as the paper states
  name: ppo
  updates: 20_000
  lr: 1e-5
  critic_lr: 1e-5
  gamma: 0.99
  clip: 0.2
  entropy_weight: 0.02
  minibatch_size: 64
  rollout_steps: 2048
  max_grad_norm: 10
  critic_hidden: [64, 32]
policy: {name: anfis, rules: 16, hidden: [128, 127]}
evaluation: {checkpoint: last, validations: 10, episodes: 100}
variants:
  ppo_anfis:
    search:
      trials: 16
      seeds: 3
      while_tuning: {algorithm.updates: 10_000, evaluation.validations: 8}
      score: curve                           # prefer the settings that learn earliest
      space:
        policy.reading: [per_output, features]
        policy.scale_inputs: [true, false]
        algorithm.epochs: [1, 2, 4, 10]
        # 32 minibatches are a whole pass. Algorithm 1 read literally takes one, but then 100,000 updates
        # would need over 20 million steps a seed.
        algorithm.minibatches_per_epoch: {choices: [8, 32], when: {algorithm.epochs: [4, 10]}}
        algorithm.gae_lambda: {range: [0.8, 1]}
        algorithm.value_weight: {log_range: [0.01, 1]}
        algorithm.normalise_advantages: [true, false]
  per_output:                                # the other reading, in whole trials that are scored at their end
    policy.reading: per_output
    search:
      trials: 16
      seeds: 3
      space:
        policy.scale_inputs: [true, false]
        algorithm.scale_critic_inputs: [true, false]
        algorithm.epochs: [2, 4, 10]
        algorithm.gae_lambda: {range: [0.8, 1]}
        algorithm.value_weight: {log_range: [0.01, 1]}
        algorithm.normalise_advantages: [true, false]
compare:
  - {baseline: ppo_anfis, metric: return, threshold: 500}
