"""Lets whoever disturbs a sweep slow its workers down and see them work. No result depends on it."""

import os
import sys
import time
from pathlib import Path


def keep() -> None:
    """In a worker, leave a pulse in the home folder, and pause for as many seconds as `pace` there says."""
    pace, began = Path.home() / "pace", time.monotonic()
    if "ray.tune" not in sys.modules or not pace.exists():
        return
    pulse = Path.home() / f"pulse-{os.getpid()}"
    pulse.touch()
    while (left := began + float(pace.read_text()) - time.monotonic()) > 0:
        time.sleep(min(left, 0.2))
        pulse.touch()
