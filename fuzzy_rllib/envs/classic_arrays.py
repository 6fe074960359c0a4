"""Gymnasium's classic control tasks as array plants. Each copy repeats the stock environment bit for bit."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from gymnasium.envs.classic_control import AcrobotEnv, MountainCarEnv
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from numpy.typing import ArrayLike

from fuzzy_rllib.envs.array_plant import ArrayPlant, State


class _ArrayForm(ArrayPlant):
    def __init__(self, stock: Any) -> None:
        self.observation_space, self.action_space = stock.observation_space, stock.action_space
        self._stock = stock

    def observe(self, state: State) -> np.ndarray:
        return state["state"]


class ArrayCartPole(_ArrayForm):
    """Gymnasium's vectorised CartPole, with a random generator for each copy so that seeds stay apart."""

    def __init__(self, stock: CartPoleEnv) -> None:
        super().__init__(stock)
        self._dynamics = cache(lambda copies: CartPoleVectorEnv(copies))

    def draw(self, rng: np.random.Generator) -> dict[str, ArrayLike]:
        return {"state": rng.uniform(-0.05, 0.05, size=4)}

    def advance(self, state: State, actions: np.ndarray) -> tuple[State, ArrayLike, ArrayLike]:
        dynamics: Any = self._dynamics(len(actions))
        dynamics.state = state["state"].T
        dynamics.prev_done[:] = False  # or it would reset those copies itself
        _, reward, terminated, _, _ = dynamics.step(actions)
        return {"state": dynamics.state.T}, reward, terminated


class ArrayMountainCar(_ArrayForm):
    def draw(self, rng: np.random.Generator) -> dict[str, ArrayLike]:
        return {"state": [rng.uniform(-0.6, -0.4), 0.0]}

    def advance(self, state: State, actions: np.ndarray) -> tuple[State, ArrayLike, ArrayLike]:
        car, (position, velocity) = self._stock, state["state"].T
        slope = np.fromiter(map(math.cos, (3 * position).tolist()), float)  # NumPy's may round otherwise
        velocity = velocity + ((actions - 1) * car.force - slope * car.gravity)
        velocity = velocity.clip(-car.max_speed, car.max_speed)
        position = (position + velocity).clip(car.min_position, car.max_position)
        velocity[(position == car.min_position) & (velocity < 0)] = 0
        arrived = (position >= car.goal_position) & (velocity >= car.goal_velocity)
        return {"state": np.stack([position, velocity], axis=1)}, np.full(len(actions), -1.0), arrived


class ArrayAcrobot(_ArrayForm):
    """The stock equations of motion take arrays as they are."""

    def draw(self, rng: np.random.Generator) -> dict[str, ArrayLike]:
        return {"state": rng.uniform(-0.1, 0.1, size=4).astype(np.float32).astype(float)}

    def observe(self, state: State) -> np.ndarray:
        angles, velocities = np.hsplit(state["state"], 2)
        circle = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        if (first := state["t"] == 0).any():  # the stock environment starts in float32
            start = angles[first].astype(np.float32)
            circle[first] = np.stack([np.cos(start), np.sin(start)], axis=-1)
        return np.hstack([circle.reshape(-1, 4), velocities])

    def advance(self, state: State, actions: np.ndarray) -> tuple[State, ArrayLike, ArrayLike]:
        arm, start = self._stock, state["state"].T
        torque, dt = np.take(arm.AVAIL_TORQUE, actions), arm.dt

        def rates(at: np.ndarray) -> np.ndarray:
            return np.array(arm._dsdt([*at, torque])[:4])

        k1 = rates(start)
        k2 = rates(start + dt / 2 * k1)
        k3 = rates(start + dt / 2 * k2)
        k4 = rates(start + dt * k3)
        angles, velocities = np.vsplit(start + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4), 2)
        while (outside := np.abs(angles) > np.pi).any():
            angles[outside] -= np.copysign(2 * np.pi, angles[outside])
        limits = np.array([[arm.MAX_VEL_1], [arm.MAX_VEL_2]])
        raised = -np.cos(angles[0]) - np.cos(angles[1] + angles[0]) > 1
        return {"state": np.vstack([angles, velocities.clip(-limits, limits)]).T}, raised - 1.0, raised


ARRAY_FORMS: dict[tuple[str, type], Callable[[Any], ArrayPlant]] = {
    ("CartPole-v1", CartPoleEnv): ArrayCartPole,
    ("MountainCar-v0", MountainCarEnv): ArrayMountainCar,
    ("Acrobot-v1", AcrobotEnv): ArrayAcrobot,
}
