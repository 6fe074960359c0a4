"""What a Tune trial runs."""

import gc
import importlib
import os
import pickle
import socket
import sys
import time
import traceback
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

from ray import tune

from fuzzy_rllib.execution.messages import Start
from fuzzy_rllib.execution.software import differences, software
from fuzzy_rllib.execution.surroundings import return_home
from fuzzy_rllib.records import Failure

_REPORT_INTERVAL = 0.5  # seconds; a report waits for Tune's answer
_STANDBY_INTERVAL = 0.05

_first_directory = cache(Path.cwd)


@dataclass
class Parcel:
    """An order's work. Tune copies, prints and keeps configs, so this shares itself and is emptied in use."""

    work: bytes = field(repr=False)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def take(self) -> bytes:
        work, self.work = self.work, b""
        return work


def run_trial(start: Start, heads_software: dict[str, str], config: dict[str, Any]) -> None:
    """Run the config's parcel. Then, or without one, get ready and stand by until stopped."""
    return_home()
    os.chdir(_first_directory() / start.directory)  # wherever an earlier trial's code has gone
    sys.breakpointhook = _refuse_breakpoint  # Ray's own would wait for a remote debugger, unseen
    if config["parcel"]:
        _run(config["parcel"].take(), start, heads_software)
    _import_for_good(*start.modules)
    while True:
        tune.report({})
        time.sleep(_STANDBY_INTERVAL)


@cache
def _import_for_good(*modules: str) -> None:
    """Modules never become garbage, yet the collector would spend a quarter of the start on them."""
    gc.disable()
    try:
        for module in modules:
            importlib.import_module(module)
        gc.freeze()
    finally:
        gc.enable()


def _refuse_breakpoint(*_: Any, **__: Any) -> None:
    raise RuntimeError("a worker has no terminal; to stop at breakpoint(), use `run --debug`")


def _require(heads_software: dict[str, str]) -> None:
    if odd := differences(software(), heads_software):
        node = socket.gethostname()
        raise RuntimeError(f"the node {node} has {odd[0]}, but the head has {odd[1]}; install the same")


def _run(work: bytes, start: Start, heads_software: dict[str, str]) -> None:
    unsent: list[Any] = []
    due = 0.0

    def report(items: list[Any]) -> None:
        nonlocal due
        unsent.extend(items)
        if time.monotonic() >= due or (unsent and not items):
            tune.report({"items": pickle.dumps(unsent)})
            unsent.clear()
            due = time.monotonic() + _REPORT_INTERVAL

    try:
        _require(heads_software)
        _import_for_good(*start.modules)
        result = pickle.loads(work)(report)
    except (Exception, SystemExit) as error:  # another attempt would only raise it again
        result = Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
    tune.report({"items": pickle.dumps(unsent), "result": pickle.dumps(result)})
