"""Gymnasium's vectorised CartPole, with a random generator for each copy so that seeds stay independent."""

from functools import cache
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from numpy.typing import ArrayLike

from fuzzy_rllib.envs.array_plant import ArrayPlant, State


class ArrayCartPole(ArrayPlant):
    def __init__(self, stock: CartPoleEnv) -> None:
        self.observation_space, self.action_space = stock.observation_space, stock.action_space
        self._dynamics = cache(lambda copies: CartPoleVectorEnv(copies))

    def draw(self, rng: np.random.Generator) -> dict[str, ArrayLike]:
        return {"state": rng.uniform(-0.05, 0.05, size=4)}

    def observe(self, state: State) -> np.ndarray:
        return state["state"]

    def advance(self, state: State, actions: np.ndarray) -> tuple[State, ArrayLike, ArrayLike]:
        dynamics: Any = self._dynamics(len(actions))
        dynamics.state = state["state"].T
        dynamics.prev_done[:] = False  # or it would reset those copies itself
        _, reward, terminated, _, _ = dynamics.step(actions)
        return {"state": dynamics.state.T}, reward, terminated
