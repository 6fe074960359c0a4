# A DQN teacher distilled into a grid of fuzzy rules, on an uncertain mass-spring-damper.
# For your own plant, change `env` and the lines marked "plant".
name: msd_distillation
env: fuzzy_rllib/MassSpringDamper-v0
seeds: 10

algorithm:
  name: distill
  teacher: teacher
  env_steps: 6000                   # 30 episodes of fine-tuning
  lr: 1.5e-4
  offline_lr: 3e-2
  l1: 1                             # empties the rules that are seldom used, so that pruning keeps the actions
  monotonic_inputs: &rising [0, 1]  # plant: the force should rise with the error and with its rate
policy: {name: tsk_grid, memberships: 7, width: 0.9}

evaluation:
  episodes: 16
  validation_episodes: 16
  checkpoint_metric: mae            # plant: the metric of every choice and comparison
  conditions:                       # plant: keywords of the environment
    nominal: {regime: nominal}
    robust: {regime: robust}
    stress: {regime: stress}

variants:
  teacher: &teacher
    algorithm: {name: dqn, env_steps: 20000, lr: 5e-4}
    policy: {name: mlp, hidden: [128, 128, 64]}
  nominal_teacher:
    <<: *teacher
    env.kwargs: {regime: nominal}   # plant: no domain randomisation
  distilled:
    grid: {policy.memberships: [5, 7]}
    evaluation.analyses: [fidelity, rule_usage, pruning, surface]   # plant: `surface` needs two inputs
  direct:                           # rewards only, for as many episodes as teacher and student together
    algorithm: {name: dqn, env_steps: 26000, lr: 2.5e-2, l1: 1e-4, monotonic_inputs: *rising}
    evaluation.analyses: [rule_usage, pruning, surface]             # plant
  linear:                           # one rule: what the other 342 must improve on
    algorithm: {offline_lr: 1, lr: 5e-4, l1: 1e-4}
    policy: {name: tsk, rules: 1}
  pid: {algorithm: {name: none}, policy: {name: pid, kp: 35, kd: 8, ki: 2}}       # plant
  lqr: {algorithm: {name: none}, policy: {name: lqr}}                             # plant: metadata["lqr"]
  hand_made: {algorithm: {name: none}, policy: {name: fuzzy_pd, scales: [1.3, 4]}}  # plant

ablations:
  - of: distilled/memberships=7
    variants:
      no_fine_tuning: {algorithm.env_steps: 0, evaluation.analyses: [fidelity]}
      for_accuracy:                 # the settings with the least validation error, prunable or not
        algorithm: {lr: 5e-4, l1: 0.4}
        evaluation.analyses: [pruning]
      no_randomisation:
        algorithm.teacher: nominal_teacher
        env.kwargs: {regime: nominal}   # plant
        evaluation.analyses: []
  - of: distilled/memberships=5
    variants:
      lighter_l1:                   # 125 / 343: as much for each rule as in the larger student
        algorithm.l1: 0.364
        evaluation.analyses: [fidelity]
  - of: direct
    variants:
      matched_budget:               # all the steps and updates of teacher, labelling and student
        algorithm: {env_steps: 34192, updates_per_step: 0.80851}
        evaluation.analyses: []
      papers_lr:                    # the only learning rate that the paper states
        algorithm.lr: 5e-4
        evaluation.analyses: [rule_usage, pruning]

compare:
  - {name: distilled against direct, baseline: direct, variants: distilled/memberships=7}
  - {name: on a matched budget, baseline: matched_budget, variants: distilled/memberships=7}
  - {name: at the paper's learning rate, baseline: papers_lr, variants: distilled/memberships=7}
  - {name: both tuned for accuracy, baseline: direct, variants: for_accuracy}
  - name: the others against distilled
    baseline: distilled/memberships=7
    variants: [distilled/memberships=5, lighter_l1, linear, teacher, pid, lqr, hand_made]   # plant
