"""What a Tune trial runs."""

import importlib
import os
import pickle
import sys
import time
import traceback
from dataclasses import dataclass, field
from typing import Any, Self

from ray import tune

from fuzzy_rllib.execution.messages import Start
from fuzzy_rllib.records import Failure

_REPORT_INTERVAL = 0.5  # seconds; a report waits for Tune's answer
_STANDBY_INTERVAL = 0.05


@dataclass
class Parcel:
    """An order's work. Tune copies, prints and keeps configs, so this shares itself and is emptied in use."""

    work: bytes = field(repr=False)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def take(self) -> bytes:
        work, self.work = self.work, b""
        return work


def run_trial(config: dict[str, Any]) -> None:
    """Run the config's parcel. Without one, get ready and stand by until stopped."""
    start: Start = config["start"]
    os.environ["HOME"] = start.home
    os.chdir(start.directory)
    sys.breakpointhook = _refuse_breakpoint  # Ray's own would wait for a remote debugger, unseen
    if config["parcel"]:
        _run(config["parcel"].take())
        return
    for module in start.modules:
        importlib.import_module(module)
    while True:
        tune.report({})
        time.sleep(_STANDBY_INTERVAL)


def _refuse_breakpoint(*_: Any, **__: Any) -> None:
    raise RuntimeError("a worker has no terminal; to stop at breakpoint(), use `run --debug`")


def _run(work: bytes) -> None:
    unsent: list[Any] = []
    due = 0.0

    def report(items: list[Any]) -> None:
        nonlocal due
        unsent.extend(items)
        if time.monotonic() >= due:
            tune.report({"items": pickle.dumps(unsent)})
            unsent.clear()
            due = time.monotonic() + _REPORT_INTERVAL

    try:
        result = pickle.loads(work)(report)
    except (Exception, SystemExit) as error:  # another attempt would only raise it again
        result = Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
    tune.report({"items": pickle.dumps(unsent), "result": pickle.dumps(result), "done": True})
