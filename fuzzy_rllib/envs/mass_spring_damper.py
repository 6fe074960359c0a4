"""An uncertain nonlinear mass-spring-damper that must be driven to a set-point with one of eleven forces.

    m v' = u + A sin(2 pi f t + phase) - b v - k x - k3 x^3 - Fc tanh(v / v_s)

This is a frozen benchmark: its defaults must not be tuned to suit a controller.
"""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError

from fuzzy_rllib.envs.array_plant import ArrayPlant, State
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.settings import Number

DT = 0.02  # s
STEPS = 200
FORCES = np.linspace(-20.0, 20.0, 11)  # N
FRICTION_VELOCITY = 0.02  # m/s
FAILURE_DISTANCE = 4.0  # m
SETTLED_ERROR = 0.05  # m
OBSERVATION_LIMITS = np.array([4.0, 10.0, 5.0])

Range = float | tuple[float, float]
_UNCERTAIN = "m", "b", "k", "k3", "Fc", "r", "sigma", "A"
_REGIMES: dict[str, tuple[Range, ...]] = {
    "nominal": (1, 0.8, 5, 0.5, 0.2, (0.5, 1.2), 0.002, 0),
    "train": ((0.8, 1.3), (0.5, 1.2), (4, 6), (0, 1), (0, 0.4), (0.3, 1.3), 0.01, (0, 1)),
    "robust": ((0.7, 1.5), (0.4, 1.4), (3.5, 6.5), (0, 1.2), (0, 0.5), (0.5, 1.2), 0.01, (0, 1.5)),
    "stress": ((1.5, 2.5), (0.1, 0.6), (5, 7), (0.8, 1.5), (0.4, 1), (1.1, 1.5), 0.03, (1.5, 3)),
}
_EVERY_REGIME: dict[str, Range] = {
    "x0": (-0.1, 0.1),
    "v0": (-0.1, 0.1),
    "f": (0.2, 1),
    "phase": (0, 2 * np.pi),
}
_RANGE: TypeAdapter[Range] = TypeAdapter(Number | tuple[Number, Number], config={"allow_inf_nan": False})


class MassSpringDamper(ArrayPlant):
    """`regime` sets the ranges that each episode draws from; a keyword replaces one with a number or a range.

    A regime's `r` is a magnitude and gets a random sign. An `r` given by keyword is used as it is.
    """

    horizon = STEPS
    metadata = {
        "render_modes": [],
        "inputs": [
            {"name": "error", "unit": "m", "range": (-2, 2)},
            {"name": "error_rate", "unit": "m/s", "range": (-5, 5)},
            {"name": "error_integral", "unit": "m s", "range": (-5, 5)},
        ],
        "action_values": FORCES.tolist(),
        "action_unit": "N",
        "lqr": {  # the nominal plant's linear part, in the coordinates of the observation
            "a": [[0, 1, 0], [-5, -0.8, 0], [1, 0, 0]],
            "b": [[0], [-1], [0]],
            "dt": DT,
            "q": [100, 1, 10],
            "r": [0.01],
        },
        "metrics": {
            "mae": "min",
            "rmse": "min",
            "iae": "min",
            "energy": "min",
            "settled": "max",
            "failure": "min",
        },
    }

    def __init__(self, regime: str = "train", render_mode: None = None, **overrides: Any) -> None:
        if not isinstance(regime, str) or regime not in _REGIMES:
            raise InputError(
                f"The mass-spring-damper has no regime {regime!r}; use one of {', '.join(_REGIMES)}."
            )
        ranges = dict(zip(_UNCERTAIN, _REGIMES[regime], strict=True)) | _EVERY_REGIME
        for name, value in overrides.items():
            if name not in ranges:
                known = ", ".join(["regime", *ranges])
                raise InputError(f"The mass-spring-damper has no keyword {name!r}; it takes {known}.")
            ranges[name] = _checked(name, value)
        self._names = list(ranges)
        self._low, self._high = np.array([np.broadcast_to(bounds, 2) for bounds in ranges.values()]).T
        self._random_sign = "r" not in overrides
        limits = OBSERVATION_LIMITS.astype(np.float32)
        self.observation_space = Box(-limits, limits)
        self.action_space = Discrete(len(FORCES))

    def draw(self, rng: np.random.Generator) -> dict[str, ArrayLike]:
        # Fixed values use up their draws too, so overriding one leaves the rest of a scenario as it was.
        drawn = dict(zip(self._names, rng.uniform(self._low, self._high, len(self._names)), strict=True))
        if rng.random() < 0.5 and self._random_sign:
            drawn["r"] = -drawn["r"]
        time = DT * np.arange(STEPS + 1)
        return {
            **{name: drawn[name] for name in ("m", "b", "k", "k3", "Fc", "r")},
            "disturbance": drawn["A"] * np.sin(2 * np.pi * drawn["f"] * time + drawn["phase"]),
            "noise": drawn["sigma"] * rng.standard_normal((STEPS + 1, 3)),
            "x": drawn["x0"],
            "v": drawn["v0"],
            **dict.fromkeys(
                ("integral", "absolute_errors", "squared_errors", "squared_forces", "settled"), 0.0
            ),
        }

    def observe(self, state: State) -> np.ndarray:
        features = np.array([state["r"] - state["x"], -state["v"], state["integral"]]).T
        noisy = features + _now(state, "noise")
        return noisy.clip(-OBSERVATION_LIMITS, OBSERVATION_LIMITS)

    def advance(self, state: State, actions: np.ndarray) -> tuple[State, ArrayLike, ArrayLike]:
        x, v, u = state["x"], state["v"], FORCES[actions]
        error_before = state["r"] - x
        spring = state["k"] * x + state["k3"] * x * x * x
        friction = state["b"] * v + state["Fc"] * np.tanh(v / FRICTION_VELOCITY)
        v = v + DT * (u + _now(state, "disturbance") - friction - spring) / state["m"]
        x = x + DT * v
        error = state["r"] - x
        size, failed = np.abs(error), np.abs(x) > FAILURE_DISTANCE
        cost = 2 * size + error * error + 0.5 * np.abs(error - error_before) + 0.0002 * u * u + 100 * failed
        changes = {
            "x": x,
            "v": v,
            "integral": (state["integral"] + DT * error).clip(-5, 5),
            "absolute_errors": state["absolute_errors"] + size,
            "squared_errors": state["squared_errors"] + error * error,
            "squared_forces": state["squared_forces"] + u * u,
            "settled": state["settled"] + (size <= SETTLED_ERROR),
        }
        return changes, -cost, failed

    def episode_metrics(self, state: State) -> dict[str, float]:
        failed = abs(state["x"]) > FAILURE_DISTANCE
        steps = STEPS if failed else state["t"]
        # A failed episode keeps its last error to the end, so that failing early never scores well.
        missed, last_error = steps - state["t"], abs(state["r"] - state["x"])
        absolute_errors = state["absolute_errors"] + missed * last_error
        return {
            "mae": float(absolute_errors / steps),
            "rmse": float(np.sqrt((state["squared_errors"] + missed * last_error**2) / steps)),
            "iae": float(absolute_errors * DT),
            "energy": float(state["squared_forces"] * DT),
            "settled": float(state["settled"] / steps),
            "failure": float(failed),
        }


def _now(state: State, trace: str) -> np.ndarray:
    return state[trace][np.arange(len(state["t"])), state["t"]]


def _checked(name: str, value: Any) -> Range:
    try:
        bounds = _RANGE.validate_python(value)
    except ValidationError:
        raise InputError(f"Keyword {name!r} should be a number or [low, high], not {value!r}.") from None
    low, high = np.broadcast_to(bounds, 2)
    if low > high:
        raise InputError(f"Keyword {name!r} should go from low to high, not {value!r}.")
    if name == "m" and low <= 0:
        raise InputError(f"The mass `m` should be above 0, not {value!r}.")
    if name == "sigma" and low < 0:
        raise InputError(f"The noise level `sigma` should be at least 0, not {value!r}.")
    return bounds
