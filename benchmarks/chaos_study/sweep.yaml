# Every stage that a fault can strike: a search, a teacher and its student, and cohorts that resume or restart.
name: chaos
env: plants:Line-v0
seeds: 3
algorithm: {name: ppo, env_steps: 1024, rollout_steps: 32, num_envs: 4, minibatch_size: 32, epochs: 1}
policy: {name: tsk, rules: 2}
evaluation: {episodes: 2, validations: 8, validation_episodes: 2}
variants:
  tuned:
    search: {space: {algorithm.lr: {log_range: [1e-3, 1e-1]}}, trials: 4, batch: 2, seeds: 2}
  teacher:
    algorithm: {name: dqn, env_steps: 256, learning_starts: 16, batch_size: 8}
    policy: {name: mlp, hidden: [8]}
  student:
    algorithm: {name: distill, teacher: teacher, fine_tuning: dqn, labelled_states: 64, offline_epochs: 1,
                env_steps: 256, learning_starts: 16, batch_size: 8}
  own: {policy: {name: "policies:Squashed"}}
  plain: {env: plants:PlainLine-v0, grid: {policy.rules: [1, 2]}}
  fuzzy: {grid: {policy.rules: [1, 3, 4, 5, 6, 7, 8, 9, 10, 11]}}
