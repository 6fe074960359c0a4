"""Fixed linear controllers, PID and LQR: the baselines that a control engineer would try first."""

from abc import abstractmethod
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, ValidationError
from torch import Tensor, nn

from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.actuator import Actuator, command_limits
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.settings import CountFromZero, NonNegative, Number, Positive


class LinearFeedback(nn.Module):
    """commands = gains . observation"""

    gains: Tensor  # [commands, obs_dim]

    def __init__(self, gains: np.ndarray, task: Task) -> None:
        super().__init__()
        self.register_buffer("gains", torch.tensor(gains, dtype=torch.float64))
        self.actuator = Actuator(task)

    def forward(self, obs: Tensor) -> Tensor:
        return self.actuator((obs[:, None, :] * self.gains).sum(-1)).to(obs.dtype)


class _LinearSettings(PolicySettings):
    learned: ClassVar[bool] = False

    @abstractmethod
    def gains(self, task: Task) -> np.ndarray:
        """[commands, obs_dim]. Raises `InputError` if the settings do not fit the task."""

    def build(self, task: Task) -> nn.Module:
        return LinearFeedback(self.gains(task), task)

    def check(self, task: Task) -> None:
        self.gains(task)


class PIDSettings(_LinearSettings):
    """A PID controller for one action. The environment observes the error, its rate and its integral."""

    name: Literal["pid"] = "pid"
    kp: Number = 35
    """The gain on the error."""
    kd: Number = 8
    """The gain on the error's rate."""
    ki: Number = 2
    """The gain on the error's integral."""
    inputs: list[CountFromZero | str] = Field([0, 1, 2], max_length=3)
    """The error, its rate and its integral, by name or position. One whose gain is 0 need not exist."""

    def gains(self, task: Task) -> np.ndarray:
        if (commands := len(command_limits(task)[0])) != 1:
            raise InputError(f"The policy 'pid' drives one action, but the environment has {commands}.")
        gains = np.zeros((1, task.obs_dim))
        for position, (term, gain) in enumerate({"kp": self.kp, "kd": self.kd, "ki": self.ki}.items()):
            if not gain:
                continue
            if position >= min(len(self.inputs), task.obs_dim):
                raise InputError(f"The policy 'pid' has no input for {term} = {gain:g}; set {term} to 0.")
            gains[0, task.input_index(self.inputs[position])] += gain
        return gains


class LQRSettings(_LinearSettings):
    """The discrete-time linear quadratic regulator for obs' = a obs + b u, with a zero-order hold.

    What is left out comes from the environment's `metadata["lqr"]`.
    """

    name: Literal["lqr"] = "lqr"
    a: list[list[Number]] | None = None
    """The continuous-time state matrix, in the coordinates of the observation."""
    b: list[list[Number]] | None = None
    """The input matrix: a row per input, a column per action."""
    dt: Positive | None = None
    """The time step."""
    q: list[NonNegative] | None = None
    """The cost of each input, squared; 1 each if the environment states none."""
    r: list[Positive] | None = None
    """The cost of each action, squared; 1 each if the environment states none."""

    def gains(self, task: Task) -> np.ndarray:
        from scipy.linalg import expm, solve_discrete_are  # a fifth of a second that other plans are spared

        a, b, dt, q, r = self._problem(task)
        n = task.obs_dim
        try:
            held = expm(dt * np.block([[a, b], [np.zeros((len(r), n + len(r)))]]))
            a, b = held[:n, :n], held[:n, n:]
            cost = solve_discrete_are(a, b, np.diag(q), np.diag(r))
        except (np.linalg.LinAlgError, ValueError) as error:
            raise InputError(f"No 'lqr' gains stabilise this model; check a, b and q. ({error})") from error
        return -np.linalg.solve(np.diag(r) + b.T @ cost @ b, b.T @ cost @ a)

    def _problem(self, task: Task) -> list[np.ndarray]:
        n, m = task.obs_dim, len(command_limits(task)[0])
        stated = {"q": [1] * n, "r": [1] * m} | task.lqr | self.model_dump(exclude_none=True)
        try:
            settings = LQRSettings.model_validate(stated)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f'The environment\'s metadata["lqr"], {first["loc"][0]}: {first["msg"]}'
            ) from error
        problem = []
        for key, shape in {"a": (n, n), "b": (n, m), "dt": (), "q": (n,), "r": (m,)}.items():
            if (value := getattr(settings, key)) is None:
                raise InputError(
                    f"The policy 'lqr' needs a linear model: set policy.{key}, or metadata['lqr']."
                )
            if np.array(value, dtype=object).shape != shape:
                size = " x ".join(map(str, shape))
                raise InputError(f"policy.{key} should hold {size} numbers, for {n} inputs and {m} actions.")
            problem.append(np.array(value))
        return problem
