"""What compiling needs of a machine: a C++ compiler, and a folder of the user's own to keep the results."""

import os
import subprocess
from functools import cache
from pathlib import Path

COMPILER_FLAG = "-fno-tree-loop-distribute-patterns"
"""Without it, GCC keeps the sums of Inductor's matrix product in memory, which makes it a third as fast."""

_PROBE = "#include <omp.h>\n#include <version>\nstatic_assert(__GNUC__ >= 11);\n"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fuzzy-rllib", "compiled")


def obstacle() -> str | None:
    """Why this machine cannot compile, if it cannot. Writes nothing."""
    compiler, folder = os.environ.get("CXX", "g++"), cache_folder()
    if not _works(compiler):
        return f"`{compiler}` is not GCC 11 or later for C++; install g++, or name it in CXX"
    if not os.access(next(path for path in (folder, *folder.parents) if os.path.exists(path)), os.W_OK):  # noqa: PTH110
        return f"{folder} cannot be written; name another folder in XDG_CACHE_HOME"
    return None


@cache
def _works(compiler: str) -> bool:
    command = [compiler, "-std=c++20", "-fopenmp", COMPILER_FLAG, "-fsyntax-only", "-xc++", "-"]
    try:
        return subprocess.run(command, input=_PROBE, text=True, capture_output=True).returncode == 0
    except OSError:
        return False
