"""onnxruntime, without its telemetry. Import it from here, never directly."""

import os
import threading
from functools import partial

import numpy as np

from fuzzy_rllib.errors import InputError

# Its official builds report to Microsoft and store a device id from the moment of import, unless this is set.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()  # for a program that had imported it earlier


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    """A session on one thread, as suits graphs this small."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # its errors are raised as well as logged
    # Fusing folds scalars into float32 attributes, which would round a float64 graph.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its exceptions share no base class
        raise InputError(f"onnxruntime cannot run this policy: {error}") from error


class SingleRow(threading.local):
    """Runs a session on one observation, through arrays that are bound to it once for each thread.

    `session.run` spends as long on checking and wrapping its arguments as a small graph takes to compute.
    """

    def __init__(self, session: onnxruntime.InferenceSession, obs_dim: int) -> None:
        obs = np.zeros((1, obs_dim), np.float32)
        (action,) = session.run(["action"], {"obs": obs})
        self._binding = binding = session.io_binding()
        binding.bind_input("obs", "cpu", 0, obs.dtype.type, obs.shape, obs.ctypes.data)
        binding.bind_output("action", "cpu", 0, action.dtype.type, action.shape, action.ctypes.data)
        # The native call behind `session.run_with_iobinding`, whose Python wrapper adds a fifth.
        run = partial(session._sess.run_with_iobinding, binding._iobinding, onnxruntime.RunOptions())
        self.parts = obs[0], run, action
        """Fill the first, call the second, and read row 0 of the third."""
