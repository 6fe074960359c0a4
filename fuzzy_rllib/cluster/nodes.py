"""A cluster's head and workers: `ray start` with a token, without reports, and cleared away at its end."""

import ipaddress
import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from fuzzy_rllib.cluster.attempts import attempts_on
from fuzzy_rllib.cluster.jobs_api import JobsApi, is_loopback
from fuzzy_rllib.cluster.managing import stop_attempts
from fuzzy_rllib.cluster.tokens import WHERE_TO_PUT_IT, find_or_create_token, find_token, token_source
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.execution.guard import Guarded
from fuzzy_rllib.execution.local_ray import RayStoppedError
from fuzzy_rllib.execution.pool import ATTEMPTS
from fuzzy_rllib.execution.surroundings import of_a_cluster_node

HEAD_PORT = 6379
_OBJECT_STORE_BYTES = 512 * 2**20  # only checkpoints pass through it; the default is 30% of memory
_AGENTS_PORTS = [
    "dashboard-agent-listen-port",
    "dashboard-agent-grpc-port",
    "metrics-export-port",
    "runtime-env-agent-port",
]
_START_SECONDS = 120


@dataclass(frozen=True)
class Node:
    """A node that is up."""

    host: str
    head: str
    """The address that workers join."""
    dashboard: str | None
    """The address that `submit` takes, if this is the head."""
    _ray: Guarded

    def wait(self) -> None:
        """Only an exception ends this: Ctrl-C, or `RayStoppedError`."""
        with suppress(EOFError, OSError):
            self._ray.connection.recv()
        cause = "" if self.dashboard else f" Is the head at {self.head} still up?"
        raise RayStoppedError(f"One of this node's Ray processes has ended, so the node has left.{cause}")


@contextmanager
def head(
    host: str | None, port: int, dashboard_port: int, cpus: int, custom: dict[str, float]
) -> Iterator[Node]:
    """A port of 0 takes a free one. At the end, running sweeps get time to close their runs."""
    if not all(map(find_spec, ("aiohttp_cors", "opencensus"))):
        raise InputError("A head needs Ray's job server. Install it: pip install 'fuzzy-rllib[cluster]'")
    host = _own_address(host or _only_address())
    with _bound(host, port, "--port") as first, _bound(host, dashboard_port, "--dashboard-port") as second:
        port, dashboard_port = first.getsockname()[1], second.getsockname()[1]
    options = {"port": port, "dashboard-host": host, "dashboard-port": dashboard_port}
    flags = ["--head", "--include-dashboard=true", "--no-monitor"]  # no autoscaler: nodes are started by hand
    with closing(_start(host, cpus, custom, find_or_create_token(), options, flags)) as ray:
        api = JobsApi(f"http://{host}:{dashboard_port}")
        try:
            yield Node(host, f"{host}:{port}", api.address, ray)
        finally:
            with suppress(InputError):
                stop_attempts(api, attempts_on(api))


@contextmanager
def worker(address: str, host: str | None, cpus: int, custom: dict[str, float]) -> Iterator[Node]:
    """`host` is by default the address from which this machine reaches the head."""
    if not (token := find_token()):
        raise InputError(f"A worker needs the cluster's token. {WHERE_TO_PUT_IT}")
    advice = f"Give the address that the head prints for workers, such as HEAD:{HEAD_PORT}."
    try:
        parts = urlsplit(f"//{address}")
        if "/" in address or not parts.hostname:
            raise ValueError
        with socket.create_connection((parts.hostname, parts.port or HEAD_PORT), timeout=10) as probe:
            own, (head_host, head_port, *_) = probe.getsockname()[0], probe.getpeername()
    except ValueError:
        raise InputError(f"{address!r} is not a host and a port. {advice}") from None
    except OSError:
        raise InputError(f"No head answers at {address}. {advice}") from None
    if is_loopback(head_host):
        raise InputError(f"A worker joins a head over the network, not on loopback. {advice}")
    host, address = _own_address(host or own), f"{head_host}:{head_port}"
    with closing(_start(host, cpus, custom, token, {"address": address}, [])) as ray:
        yield Node(host, address, None, ray)


def _start(
    host: str, cpus: int, custom: dict[str, float], token: str, options: dict[str, object], flags: list[str]
) -> Guarded:
    options = options | {
        "node-ip-address": host,
        "num-cpus": cpus,
        "num-gpus": 0,
        "resources": json.dumps(custom),
        "object-store-memory": _OBJECT_STORE_BYTES,
    }
    for _ in range(ATTEMPTS):  # a free port may be taken meanwhile
        with ExitStack() as held:  # left to choose, agents get only seconds to tell their ports
            options |= {
                name: held.enter_context(socket.create_server((host, 0))).getsockname()[1]
                for name in _AGENTS_PORTS
            }
        ray = Guarded(f"{__name__}:_serve", partial(of_a_cluster_node, token=token))
        try:
            with suppress(EOFError, OSError):
                ray.connection.send((host, [*flags, *(f"--{key}={value}" for key, value in options.items())]))
                if refusal := ray.connection.recv():
                    raise InputError(refusal.format(token=token_source()))
                return ray
            last_words = ray.last_words()
        except BaseException:
            ray.close()
            raise
        ray.close()
    raise RayStoppedError("\n".join([f"Ray did not start, in {ATTEMPTS} attempts.", *last_words]))


def _serve(command: Connection, scratch: Path) -> None:
    """Under the guard. Answers with why the head refuses this node, or with None once it is up."""
    import ray
    from ray.scripts import scripts

    host, arguments = command.recv()
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = not is_loopback(host)  # in this process alone
    ray._private.services.node_ip_address_from_perspective = lambda *_: host  # would aim a socket at 8.8.8.8
    _be_patient()
    scripts.get_ray_client_dependency_error = ImportError  # no option turns Ray Client's open port off
    try:
        scripts.start.main([*arguments, f"--temp-dir={scratch}"], standalone_mode=False)
    except ray.exceptions.AuthenticationError:
        command.send(f"The head refused the token in {{token}}. {WHERE_TO_PUT_IT}")
    except RuntimeError as error:
        if not str(error).startswith("Version mismatch"):
            raise
        command.send(f"{' '.join(str(error).split())}. Install the same on both.")
    else:
        command.send(None)
        os.wait()  # for any of Ray's processes


def _be_patient() -> None:
    """No setting reaches Ray's 30 s for a node to register, or its 15 s for an agent to tell its port."""
    import ray

    services, start_raylet = ray._private.services, ray._private.node.Node.start_raylet

    def with_the_port_told(node: Any, *arguments: Any, **keywords: Any) -> None:
        name, port = (
            ray._raylet.DASHBOARD_AGENT_LISTEN_PORT_NAME,
            node._ray_params.dashboard_agent_listen_port,
        )
        ray._raylet.persist_port(node.get_session_dir_path(), node._node_id, name, port)
        start_raylet(node, *arguments, **keywords)

    ray._private.node.Node.start_raylet = with_the_port_told
    services.get_node = partial(_patiently, services.get_node)


def _patiently(find_node: Callable[..., object], *arguments: object) -> object:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(RuntimeError):  # it has yet to register
            return find_node(*arguments)
        time.sleep(0.2)
    return find_node(*arguments)


def _only_address() -> str:
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    addresses = [
        each.address
        for name, interface in psutil.net_if_addrs().items()
        for each in interface
        if name in up and each.family == socket.AF_INET and not is_loopback(each.address)
    ]
    if len(addresses) != 1:
        found = f"the addresses {', '.join(addresses)}" if addresses else "no address on a network"
        raise InputError(f"This machine has {found}. Name the one that other nodes reach with --host.")
    return addresses[0]


def _own_address(host: str) -> str:
    try:
        with socket.create_server((host, 0)) as probe:
            address = probe.getsockname()[0]
    except (OSError, UnicodeError):
        address = None
    if address is None or ipaddress.ip_address(address).is_unspecified:
        raise InputError(
            f"--host should be the IPv4 address by which others reach this machine, not {host!r}."
        )
    return address


def _bound(host: str, port: int, option: str) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise InputError(f"Cannot listen on port {port}: {cause}. Choose another with {option}.") from None
