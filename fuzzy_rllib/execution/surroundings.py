"""The variables that keep Ray's processes quiet, patient and within the guard's reach."""

import os
import site
import sys
from pathlib import Path

_REAL_HOME = "FUZZY_RLLIB_HOME"
STARTED_BY_HAND = "FUZZY_RLLIB_NO_AUTOSCALER"
"""Set on the nodes of `fuzzy-rllib cluster`, where no job need wait to see whether a node will come."""

FOR_WORKERS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",  # a user's module may import these two
    "ORT_DISABLE_TELEMETRY": "1",
    "OMP_NUM_THREADS": "1",
}
_FOR_DRIVERS = {
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would copy the working directory
    "TUNE_DISABLE_AUTO_INIT": "1",
}
_FOR_NODES = {
    # A process that is given no address then takes loopback, where it would aim a socket at 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # or `ray start` would report that reports are off
    "RAY_AUTH_MODE": "token",  # other users of this machine can reach loopback too
    "RAY_enable_worker_prestart": "0",  # Tune cannot use workers that were started without its variables
    "RAY_prestart_worker_first_driver": "0",
    "RAY_process_group_cleanup_enabled": "0",  # or workers would leave the group that the guard clears
    "RAY_worker_niceness": "0",  # as nice as the command, where Ray would add 15
    # A crowded machine can take longer than Ray's usual 30 or 60 seconds for any of these.
    "RAY_worker_register_timeout_seconds": "600",
    "RAY_agent_register_timeout_ms": "600000",
    "RAY_gcs_server_port_wait_time_s": "600",
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "600",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "600",
}


def of_a_cluster_node(scratch: Path, token: str) -> dict[str, str]:
    """For a head or a worker node. Its jobs find this Python first."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    inherited = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    return inherited | of_any_node(scratch, token) | {"PATH": path, STARTED_BY_HAND: "1"}


def of_a_job(scratch: Path) -> dict[str, str]:
    """For a driver that joins the cluster on which this process runs as a job."""
    return {**os.environ, **_FOR_DRIVERS, "PYTHONPATH": _python_path()}


def return_home() -> None:
    """In a worker or a job, undo the change of home that only Ray's own processes need."""
    if _REAL_HOME in os.environ:
        os.environ["HOME"] = os.environ[_REAL_HOME]


def of_any_node(scratch: Path, token: str) -> dict[str, str]:
    # Without this file in its home, every Ray head asks the clouds' metadata addresses where it runs.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        **_FOR_NODES,
        **_FOR_DRIVERS,
        **FOR_WORKERS,
        "HOME": str(scratch),
        _REAL_HOME: str(Path.home()),
        "PYTHONPATH": _python_path(),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN": token,
    }


def _python_path() -> str:
    return os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
