"""onnxruntime, without its telemetry. Import it from here, never directly."""

import os

from fuzzy_rllib.errors import InputError

# Its official builds report to Microsoft and store a device id from the moment of import, unless this is set.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()  # for a program that had imported it earlier


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    """A session on one thread, as suits graphs this small. Given bytes, it can read no file that they name."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # its errors are raised as well as logged
    # Fusing folds scalars into float32 attributes, which would round a float64 graph.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its exceptions share no base class
        raise InputError(f"onnxruntime cannot run this policy: {error}") from error
