"""Nothing is contacted but loopback, with none of the switches that CI, pytest or a careful user would set.

The product runs in a network namespace with no route out, and every address that it names is traced.
"""

import ipaddress
import os
import re
import shutil
import subprocess
import sys

import pytest

SCRIPT = """
import mlflow, ray  # with their own defaults, as in a notebook
import fuzzy_rllib

assert fuzzy_rllib.run("sweep.yaml", cpus=1)["problems"] == []
[run, _] = fuzzy_rllib.results("line")
assert fuzzy_rllib.debug("sweep.yaml")["weights_sha256"] == run["weights_sha256"]
assert not ray.is_initialized()
"""
ISOLATED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
CALL = re.compile(
    r'(connect|bind|send\w+)\(.*?sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"'
)


def can_isolate():
    tools = all(map(shutil.which, ["unshare", "ip", "strace"]))
    return tools and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.skipif(not can_isolate(), reason="needs root, iproute2 and strace")
def test_the_python_api_is_silent_in_a_process_that_has_imported_ray_and_mlflow(new_study, start):
    study = new_study(with_store=False)
    log = study.folder / "calls.log"
    tracing = ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", "connect,bind,sendto,sendmsg,sendmmsg"]
    program = [*ISOLATED, *tracing, "-o", log, sys.executable]
    traced = start(study, "-c", SCRIPT, program=program, environment={"PATH": os.environ["PATH"]})
    assert traced.finish() == 0, traced.err

    calls = set(CALL.findall(log.read_text()))
    assert {"bind", "connect"} <= {call for call, _, _ in calls}
    assert [call for call in calls if not is_loopback(call[2]) or call[1] == "53"] == []
    assert not {"ray", "ray_results", ".ray"} & set(traced.litter())
