"""A private Ray that listens on loopback and contacts nothing else; and RLlib without any Ray."""

import logging
import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fuzzy_rllib.execution.surroundings import of_any_node

_OBJECT_STORE_BYTES = 256 * 2**20  # only checkpoints pass through it; the default is 30% of memory


class RayStoppedError(RuntimeError):
    """Ray itself stopped, again and again, while there was work to do."""


def quiet_environment(scratch: Path) -> dict[str, str]:
    """The variables for a process that starts a private Ray. `scratch` is made its home."""
    # Where `ray[default]` is installed, each start would spend seconds on agents that only feed a dashboard.
    (scratch / "aiohttp_cors.py").write_text("raise ModuleNotFoundError('this Ray has no dashboard')\n")
    # The caller's Ray settings are meant for some other cluster.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "TUNE_"))}
    node = of_any_node(scratch, secrets.token_hex(32))
    return inherited | node | {"PYTHONPATH": os.pathsep.join([node["PYTHONPATH"], str(scratch)])}


def start_private_ray(cpus: int, scratch: Path) -> None:
    """In the driver, which ends if that Ray does: Tune would wait for it for ever."""
    import ray._private.node

    def share_its_fate() -> None:
        while not (node := ray._private.worker._global_node):
            time.sleep(1)
        while {"raylet", "gcs_server"}.isdisjoint(dict(node.dead_processes())):
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=share_its_fate, daemon=True).start()
    # The autoscaler, the reporter of usage and the forwarder of logs have no work here, and no setting of
    # `ray.init` spares their start.
    for starter in ("start_monitor", "start_api_server", "start_log_monitor"):
        setattr(ray._private.node.Node, starter, lambda *_, **__: None)
    ray.init(
        address="local",
        num_cpus=cpus,
        num_gpus=0,
        object_store_memory=_OBJECT_STORE_BYTES,
        include_dashboard=False,
        log_to_driver=False,
        _temp_dir=str(scratch),
    )


@contextmanager
def rllib_in_this_process() -> Iterator[None]:
    """For Algorithms without a running Ray: keeps them on loopback, and their notices off the screen."""
    from unittest import mock

    import ray.rllib

    with ExitStack() as patches:
        # An Algorithm finds its own address by aiming a socket at 8.8.8.8. The variable that prevents this
        # would come too late if the caller has imported Ray.
        patches.enter_context(mock.patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False))
        for name in ("ray", "ray.rllib"):
            for handler in logging.getLogger(name).handlers:
                patches.enter_context(mock.patch.object(handler, "level", logging.ERROR))
        yield
