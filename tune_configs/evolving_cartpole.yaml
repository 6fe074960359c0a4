# The three fuzzy Q-learners on an ordinary discrete task, with every setting at its default.
name: evolving_cartpole
env: CartPole-v1
algorithm: fuzzy_q
variants:
  fql: {policy: fql}
  dfql: {policy: dfql}
  denfis: {policy: denfis}
