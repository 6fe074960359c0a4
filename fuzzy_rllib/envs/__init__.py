"""Gymnasium plants, and how any environment is described and stepped in batches.

Importing this registers the shipped plants; their modules load when one is first made.
"""

import gymnasium

gymnasium.register("fuzzy_rllib/MassSpringDamper-v0", "fuzzy_rllib.envs.mass_spring_damper:MassSpringDamper")
gymnasium.register("fuzzy_rllib/TwoLinkArm-v0", "fuzzy_rllib.envs.two_link_arm:TwoLinkArm")
