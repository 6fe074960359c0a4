"""One task twice: as an array plant, whose cohorts resume, and as a plain one, whose cohorts restart."""

from typing import Any

import gymnasium
import numpy as np
import pace

from fuzzy_rllib.envs.array_plant import ArrayPlant, State

PUSH, HORIZON = 0.2, 8


class Line(ArrayPlant):
    """Steer a point to the origin."""

    observation_space = gymnasium.spaces.Box(-3, 3, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    horizon = HORIZON

    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        return {"x": rng.uniform(-1, 1)}

    def observe(self, state: State) -> np.ndarray:
        return state["x"][:, None]

    def advance(self, state: State, actions: np.ndarray) -> tuple[State, Any, Any]:
        pace.keep()
        x = state["x"] + np.where(actions, PUSH, -PUSH)
        return {"x": x}, -np.abs(x), np.zeros(len(x), bool)


class PlainLine(gymnasium.Env):
    observation_space, action_space = Line.observation_space, Line.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1)
        pace.keep()
        return np.float32([self.x]), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.x += PUSH if action else -PUSH
        return np.float32([self.x]), -abs(self.x), False, False, {}


gymnasium.register("Line-v0", Line)
gymnasium.register("PlainLine-v0", PlainLine, max_episode_steps=HORIZON)
