"""What `mlflow.pyfunc.load_model` and `mlflow models serve` run for a registered policy.

This file is copied into the model and imports nothing of fuzzy-rllib: serving needs only onnxruntime.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np


class _Model:
    def __init__(self, folder: str) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads this when it is imported
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        graph = Path(folder, "policy.onnx").read_bytes()
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def predict(self, model_input: Any, params: Any = None) -> np.ndarray:
        obs = np.asarray(model_input, np.float32)
        if not np.isfinite(obs).all():
            raise ValueError("An observation should be finite.")
        return self._session.run(["action"], {"obs": obs})[0]


def _load_pyfunc(data_path: str) -> _Model:
    return _Model(data_path)
