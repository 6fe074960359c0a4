"""Names and units for Gymnasium's own tasks, in the form of an environment's `metadata`."""

from typing import Any


def _inputs(**units: str) -> list[dict[str, Any]]:
    return [{"name": name, "unit": unit} for name, unit in units.items()]


_MOUNTAIN_CAR = _inputs(position="", velocity="")
_LUNAR_LANDER = _inputs(
    x="", y="", x_velocity="", y_velocity="", angle="rad", angular_velocity="", left_leg="", right_leg=""
)

CLASSIC_TASKS: dict[str, dict[str, Any]] = {
    "CartPole": {
        "inputs": [  # an episode ends beyond the position and angle; random play spans the velocities
            {"name": "cart_position", "unit": "m", "range": (-2.4, 2.4)},
            {"name": "cart_velocity", "unit": "m/s", "range": (-2.13, 2.13)},
            {"name": "pole_angle", "unit": "rad", "range": (-0.21, 0.21)},
            {"name": "pole_velocity", "unit": "rad/s", "range": (-2.71, 2.71)},
        ],
        "action_values": [-10, 10],
        "action_unit": "N",
    },
    "MountainCar": {"inputs": _MOUNTAIN_CAR, "action_values": [-1, 0, 1]},
    "MountainCarContinuous": {"inputs": _MOUNTAIN_CAR},
    "Acrobot": {
        "inputs": _inputs(
            cos_angle_1="",
            sin_angle_1="",
            cos_angle_2="",
            sin_angle_2="",
            velocity_1="rad/s",
            velocity_2="rad/s",
        ),
        "action_values": [-1, 0, 1],
        "action_unit": "N m",
    },
    "Pendulum": {
        "inputs": _inputs(cos_angle="", sin_angle="", angular_velocity="rad/s"),
        "action_unit": "N m",
    },
    "Hopper": {
        "inputs": _inputs(
            height="m",
            **dict.fromkeys(["torso_angle", "thigh_angle", "leg_angle", "foot_angle"], "rad"),
            **dict.fromkeys(["x_velocity", "z_velocity"], "m/s"),
            **dict.fromkeys(["torso_velocity", "thigh_velocity", "leg_velocity", "foot_velocity"], "rad/s"),
        )
    },
    "LunarLander": {"inputs": _LUNAR_LANDER},
    "LunarLanderContinuous": {"inputs": _LUNAR_LANDER},
}
