import importlib
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def hosts():
    """The module that makes separate hosts, which the chaos script shares."""
    tools = all(map(shutil.which, ["unshare", "nsenter", "ip"]))
    if not tools or subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs root and iproute2")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        return importlib.import_module("hosts")
