"""A planar two-link arm under gravity that tracks (sin t, cos t), with a PD loop inside the plant.

    M(q) q'' + V(q, q') + G(q) = tau        tau = 20 r + u        r = e' + 5 e        e = q_d - q

The action u is added to the PD torque, and each link's cost is its r^2. This is a frozen benchmark: its
defaults must not be tuned to suit a controller.
"""

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError

from fuzzy_rllib.envs.array_plant import ArrayPlant, State
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.settings import NonNegative

DT = 0.01  # s
STEPS = 1000
GRAVITY = 9.8  # m/s^2
M1, M2 = 0.8, 2.3  # kg, at the ends of links 1 m long
PAYLOADS = (2.3, 4.0, 1.0, 3.5, 2.3)  # kg; m2 takes each for a fifth of the episode
PD_GAIN, ERROR_WEIGHT = 20.0, 5.0
TORQUE_LIMITS = np.array([50.0, 20.0])  # N m, of the action
REGIMES = ("nominal", "payload", "disturbance")

_TIME = DT * np.arange(STEPS + 1)
_REFERENCE = np.stack([np.sin(_TIME), np.cos(_TIME), np.cos(_TIME), -np.sin(_TIME)], axis=1)
_OFFSET: TypeAdapter[float] = TypeAdapter(NonNegative, config={"allow_inf_nan": False})


def filtered_error(errors: np.ndarray) -> np.ndarray:
    """r for each link: observations (e1, e1', e2, e2') [..., 4] -> [..., 2]."""
    return errors[..., 1::2] + ERROR_WEIGHT * errors[..., ::2]


def commanded_torque(errors: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """tau for each link, [..., 2]."""
    return PD_GAIN * filtered_error(errors) + actions.clip(-TORQUE_LIMITS, TORQUE_LIMITS)


class TwoLinkArm(ArrayPlant):
    """`payload` changes the second mass every 2 s; `disturbance` scales the torque by 1 + 0.2 sin 2 pi t.

    Each joint starts within `start_offset` radians of its reference.
    """

    horizon = STEPS
    metadata = {
        "render_modes": [],
        "inputs": [
            {"name": "error_1", "unit": "rad", "range": (-0.2, 0.2)},
            {"name": "error_rate_1", "unit": "rad/s", "range": (-1.5, 1.5)},
            {"name": "error_2", "unit": "rad", "range": (-0.2, 0.2)},
            {"name": "error_rate_2", "unit": "rad/s", "range": (-1.5, 1.5)},
        ],
        "links": [[0, 1], [2, 3]],
        "action_unit": "N m",
        "metrics": {
            f"{name}_{link}": "min"
            for name in ("mse", "max_error", "max_torque", "chatter")
            for link in (1, 2)
        },
    }

    def __init__(self, regime: str = "nominal", start_offset: float = 0.05, render_mode: None = None) -> None:
        if regime not in REGIMES:
            raise InputError(f"The two-link arm has no regime {regime!r}; use one of {', '.join(REGIMES)}.")
        try:
            self._start_offset = _OFFSET.validate_python(start_offset)
        except ValidationError:
            raise InputError(f"`start_offset` should be a number from 0 up, not {start_offset!r}.") from None
        self._m2, self._torque_gain = np.full(STEPS + 1, M2), np.ones(STEPS + 1)
        if regime == "payload":
            self._m2[:STEPS] = np.repeat(PAYLOADS, STEPS // len(PAYLOADS))
        if regime == "disturbance":
            self._torque_gain += 0.2 * np.sin(2 * np.pi * _TIME)
        self.observation_space = Box(-np.inf, np.inf, (4,), np.float32)
        self.action_space = Box(-TORQUE_LIMITS.astype(np.float32), TORQUE_LIMITS.astype(np.float32))

    def draw(self, rng: np.random.Generator) -> dict[str, ArrayLike]:
        joints = _REFERENCE[0].copy()  # (q1, q1', q2, q2')
        joints[::2] += rng.uniform(-self._start_offset, self._start_offset, 2)
        totals = "torque", "squared_errors", "max_error", "max_torque", "torque_changes"
        return {"joints": joints, **dict.fromkeys(totals, np.zeros(2))}

    def observe(self, state: State) -> np.ndarray:
        return _REFERENCE.take(state["t"], axis=0, mode="clip") - state["joints"]

    def advance(self, state: State, actions: np.ndarray) -> tuple[State, ArrayLike, ArrayLike]:
        t = np.minimum(state["t"], STEPS - 1)  # copies that have ended are computed too
        errors = self.observe(state)
        torque = commanded_torque(errors, actions)
        joints = _runge_kutta(state["joints"].T, torque.T * self._torque_gain[t], self._m2[t]).T
        size = np.abs(errors[:, ::2])
        changes = {
            "joints": joints,
            "torque": torque,
            "squared_errors": state["squared_errors"] + size * size,
            "max_error": np.maximum(state["max_error"], size),
            "max_torque": np.maximum(state["max_torque"], np.abs(torque)),
            "torque_changes": state["torque_changes"] + np.abs(torque - state["torque"]) * (t > 0)[:, None],
        }
        r = filtered_error(_REFERENCE[t + 1] - joints)
        return changes, -r * r, False

    def episode_metrics(self, state: State) -> dict[str, float]:
        per_link = {
            "mse": state["squared_errors"] / state["t"],
            "max_error": state["max_error"],
            "max_torque": state["max_torque"],
            "chatter": state["torque_changes"] / max(state["t"] - 1, 1),
        }
        return {f"{name}_{link + 1}": float(pair[link]) for name, pair in per_link.items() for link in (0, 1)}


def _runge_kutta(joints: np.ndarray, torque: np.ndarray, m2: np.ndarray) -> np.ndarray:
    """One fourth-order step with the torque [2, copies] and m2 held. joints: [4, copies]."""
    # Dividing the equations by m2 leaves fewer operations, which set the cost of a small batch.
    held = torque / m2, M1 / m2 + 1
    k1 = _rates(joints, *held)
    k2 = _rates(joints + DT / 2 * k1, *held)
    k3 = _rates(joints + DT / 2 * k2, *held)
    k4 = _rates(joints + DT * k3, *held)
    return joints + DT / 6 * (k1 + 2 * (k2 + k3) + k4)


def _rates(joints: np.ndarray, torque: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """(q1', q1'', q2', q2''), with the torque and the total mass in units of m2."""
    q1, w1, q2, w2 = joints
    sine, cosine = np.sin(q2), np.cos(q2)
    outer_weight = GRAVITY * np.cos(q1 + q2)
    net1 = torque[0] + (w1 + w1 + w2) * w2 * sine - mass * GRAVITY * np.cos(q1) - outer_weight
    net2 = torque[1] - w1 * w1 * sine - outer_weight
    coupling = 1 + cosine  # M = [[mass + 1 + 2 cos q2, coupling], [coupling, 1]]
    a1 = (net1 - coupling * net2) / (mass - cosine * cosine)
    return np.array([w1, a1, w2, net2 - coupling * a1])
