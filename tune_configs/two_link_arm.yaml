# Shah and Gopal (2013): DENFIS Q-learning against dynamic fuzzy Q-learning on a two-link arm.
# Each learner trains for 20 nominal episodes, and is then tested greedily in three regimes.
name: two_link_arm
env: fuzzy_rllib/TwoLinkArm-v0
seeds: 10
algorithm: {name: fuzzy_q, env_steps: 20000, gamma: 0.8, drift: 0}
policy: {name: fql}

evaluation:
  episodes: 8
  validation_episodes: 4
  checkpoint: last
  conditions:
    nominal: {regime: nominal}
    payload: {regime: payload}
    disturbance: {regime: disturbance}

variants:
  pd:                               # the inner loop alone
    algorithm: {name: none}
    policy: {name: zero}
    evaluation.analyses: [arm_tracking]
  saturating:                       # a fixed rule that learns nothing
    algorithm: {name: none}
    policy: {name: saturating, band: 0.01}
  fql: {}
  dfql:
    policy: {name: dfql, max_rules: 128}
    evaluation.analyses: [arm_tracking, rule_map]
  dfql_discrete:                    # applies one of the three torques, as DENFIS does
    algorithm.lr: 0.3
    policy: {name: dfql, max_rules: 128, discrete: true}
  denfis:
    algorithm.teacher: dfql
    policy: {name: denfis, threshold: 0.08, nearest: 3, max_rules: 128}
    evaluation.analyses: [arm_tracking, rule_map]
  fql_fine:                         # not in the paper: nine rules a link, on the errors that good tracking leaves
    env.inputs: [{range: [-0.01, 0.01]}, {}, {range: [-0.015, 0.015]}, {}]
    algorithm.lr: 0.05
    policy.memberships: 3
    evaluation.analyses: [arm_tracking, rule_map]

ablations:
  - of: denfis
    metric: [mse_1, mse_2]
    conditions: [nominal, payload]
    variants:
      small_clusters: {policy: {threshold: 0.04, max_rules: 320}, evaluation.analyses: []}
      large_clusters: {policy.threshold: 0.16, evaluation.analyses: []}
      one_nearest: {policy.nearest: 1, evaluation.analyses: []}
      five_nearest: {policy.nearest: 5, evaluation.analyses: []}
      no_offline_start: {algorithm.teacher: null, evaluation.analyses: []}

compare:
  - name: learners against PD
    baseline: pd
    variants: [fql, dfql, dfql_discrete, denfis]
    metric: [mse_1, mse_2]
  - name: the paper's comparison
    baseline: dfql
    variants: denfis
    metric: [mse_1, mse_2, max_error_1, max_error_2, max_torque_1, max_torque_2, chatter_1, chatter_2]
  - name: one torque at a time
    baseline: dfql_discrete
    variants: [dfql, denfis]
    metric: [mse_1, mse_2]
  - name: smooth controllers against DENFIS
    baseline: denfis
    variants: [saturating, fql_fine]
    metric: [mse_1, mse_2, chatter_1, chatter_2]

select: {metric: return, condition: nominal}
