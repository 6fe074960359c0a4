import os
import signal

# Set before the imports that read them, so that no library in the test process calls out or spawns threads.
os.environ |= {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "OMP_NUM_THREADS": "1",
}
os.environ.pop("MLFLOW_TRACKING_URI", None)

import pytest
from hypothesis import settings

from fuzzy_rllib.cli import main

# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def command(capsys):
    """Runs `fuzzy-rllib ...` in this process, for its exit status, output and errors."""

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, words)))
        return stop.value.code, *capsys.readouterr()

    return run
