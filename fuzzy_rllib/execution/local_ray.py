"""A private Ray that listens on loopback, contacts nothing else, and leaves nothing behind."""

import logging
import os
import secrets
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

# A Unix socket's path holds 103 bytes on macOS and 107 on Linux. Ray and the scratch folder add up to 80.
_LONGEST_TEMP_PATH = 23

_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # the only switch that keeps every listener on loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",  # other users of this machine can reach loopback too
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would copy the working directory
    "TUNE_DISABLE_AUTO_INIT": "1",
    "RAY_enable_worker_prestart": "0",  # Tune cannot use workers that were started without its variables
    "RAY_prestart_worker_first_driver": "0",
    "RAY_process_group_cleanup_enabled": "0",  # or workers would leave the group that the guard clears
    "RAY_worker_niceness": "0",  # as nice as the command, where Ray would add 15
    "RAY_worker_register_timeout_seconds": "600",  # a crowded machine can take over the usual minute
    "MLFLOW_DISABLE_TELEMETRY": "true",  # a user's module may import these two
    "ORT_DISABLE_TELEMETRY": "1",
    "OMP_NUM_THREADS": "1",
}


class RayStoppedError(RuntimeError):
    """Ray itself stopped while there was work to do."""


class LocalRay:
    """Starts the guard, which starts the driver. They end when this process does, however it ends."""

    def __init__(self, channel: int) -> None:
        """`channel` is the file descriptor on which the driver talks to the command."""
        temp = tempfile.gettempdir()
        short_temp = temp if len(os.fsencode(temp)) <= _LONGEST_TEMP_PATH else "/tmp"
        scratch = Path(tempfile.mkdtemp(prefix="fuzzy-", dir=short_temp))
        self._log = scratch / "driver.log"
        with self._log.open("wb") as log:
            self._guard = subprocess.Popen(
                [sys.executable, "-m", "fuzzy_rllib.execution.guard", str(channel), str(scratch)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[channel],
                cwd=scratch,
                env=quiet_environment(scratch),
                process_group=0,  # Ctrl-C is for the command alone; a new session would also escape `nice`
            )

    def stop(self) -> None:
        assert self._guard.stdin
        self._guard.stdin.close()

    def wait(self) -> None:
        self._guard.wait()

    def obituary(self) -> RayStoppedError:
        """The error to raise when the driver has gone, with the end of its log."""
        last_lines = self._log.read_text(errors="replace").splitlines()[-15:]
        headline = "Ray stopped unexpectedly. Finished runs are kept; run the sweep again to go on."
        return RayStoppedError("\n".join([headline, *last_lines]))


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


def quiet_environment(scratch: Path) -> dict[str, str]:
    """The variables for a process that starts a private Ray. `scratch` is made its home."""
    # Without this file in its home, every Ray head asks the clouds' metadata addresses where it runs.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    # The caller's Ray settings are meant for some other cluster.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "TUNE_"))}
    return {
        **inherited,
        **_SETTINGS,
        "HOME": str(scratch),
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
