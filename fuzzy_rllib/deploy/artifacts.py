"""What a worker stores beside each checkpoint, so that `pull` needs neither the plant nor the user's code."""

import numpy as np
import torch

from fuzzy_rllib.deploy import recording
from fuzzy_rllib.deploy.extraction import rule_system
from fuzzy_rllib.deploy.recording import Covered, Recording, near_ties
from fuzzy_rllib.deploy.wording import listing
from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.policies.controller import Controller
from fuzzy_rllib.policies.linked import LinkedRules
from fuzzy_rllib.policies.user import UserPolicy

KEPT_STATES = 256
DRAWN_STATES = 128
LISTED_RULES = 64


def files_for(
    checkpoint: Checkpoint, states: np.ndarray, covered: np.ndarray | None = None
) -> dict[str, bytes]:
    """A run's files for deployment, by name.

    `states` [N, obs_dim] come from its validation episodes. `covered` [2, obs_dim] holds the lowest and the
    highest observation of its training; leave it out if this call follows no training.
    """
    policy, task = checkpoint.policy, checkpoint.task
    controller = Controller(policy, task)
    states = np.asarray(states, np.float32)
    states = states[np.isfinite(states).all(axis=1)]
    # At random, since evenly spaced picks could all fall on one episode of several that run side by side.
    states = states[np.sort(np.random.default_rng(0).permutation(len(states))[:KEPT_STATES])]
    recorded, files = record(controller, task, states), {}

    if covered is not None and np.isfinite(covered).all():
        low, high = np.asarray(covered).tolist()
        files[recording.COVERED] = Covered(low=low, high=high).model_dump_json().encode()
    if system := rule_system(policy, task):
        files[recording.RULES] = listing(system, LISTED_RULES).model_dump_json().encode()
    if isinstance(policy, UserPolicy):
        from fuzzy_rllib.deploy.tracing import traced_onnx

        try:
            files[recording.ONNX] = traced_onnx(controller, task.obs_dim)
        except Exception as error:  # the run's scores stand all the same; `pull` tells of this
            cause = error.__cause__ or error
            recorded.export_error = f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0]}"
    return files | {recording.STATES: recorded.model_dump_json().encode()}


def record(controller: Controller, task: Task, visited: np.ndarray) -> Recording:
    """What the controller does in these float32 states, and in more from all over the inputs' ranges.

    States in which its output is not finite are left out.
    """
    low, high = np.transpose([entry.range or (-1, 1) for entry in task.inputs])
    drawn = np.random.default_rng(0).uniform(low, high, (DRAWN_STATES, task.obs_dim))
    states = np.vstack([visited, drawn], dtype=np.float32)
    blocks = torch.from_numpy(states).split(64)  # a large grid needs much memory for each state
    outputs = torch.cat([controller.outputs(obs) for obs in blocks])
    usable = outputs.isfinite().all(-1).numpy()
    states, outputs = states[usable], outputs[usable]

    policy, scores = controller.policy, None
    if isinstance(task.actions, DiscreteActions):
        scores = outputs[:, None]
    elif isinstance(policy, LinkedRules) and not getattr(policy, "blends", False):
        scores = -policy.costs(policy.locate(torch.from_numpy(states).double()))
    return Recording(
        states=states.tolist(),
        actions=controller.action(outputs).unsqueeze(-1).flatten(1).tolist(),
        near_ties=[] if scores is None else near_ties(scores.numpy()),
        met=int(usable[: len(visited)].sum()),
    )
