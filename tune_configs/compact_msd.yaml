# Three rules that each command a force, against the LQR. They train in the `train` regime alone.
name: compact_msd
env: fuzzy_rllib/MassSpringDamper-v0
seeds: 10
compile: false
algorithm:
  name: distill
  teacher: neural
  rounds: 4
  sparsity: 3e-3
  tolerance: 0.01
  env_steps: 6_000_000
  episodes: 16
  objective: {mae: 1, energy: 4e-5}
policy: {name: tsk, rules: 3, output: command}
evaluation:
  episodes: 100
  validation_episodes: 64
  checkpoint_metric: mae
  conditions:
    nominal: {regime: nominal}
    robust: {regime: robust}
    stress: {regime: stress}
variants:
  fuzzy: {evaluation.checkpoint: last}    # `best` would judge by the error alone
  linear: {evaluation.checkpoint: last, policy.rules: 1}
  neural:
    algorithm: {name: dqn, env_steps: 20000, lr: 5e-4}
    policy: {name: mlp, hidden: [128, 128, 64]}
  lqr: {algorithm: {name: none}, policy: {name: lqr}}
compare:
  - {baseline: fuzzy, metric: mae}
  - {name: energy, baseline: lqr, variants: [fuzzy, linear], metric: energy}
select: {variants: [fuzzy], metric: mae, condition: robust}
