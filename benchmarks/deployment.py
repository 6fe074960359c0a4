"""The time for one observation: a bundle against RLlib, and its C against pyfuzzylite. And the C code's size.

    python benchmarks/deployment.py SWEEP... [--store DIR] [--variant V]...

Each sweep must have been run. Its winner is pulled, or each named variant. Needs gcc, `size`, and
`pip install --no-deps pyfuzzylite`. Times are CPU time, the least of several interleaved rounds.
"""

import argparse
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fuzzylite
import numpy as np
import torch
from ray.rllib.core.rl_module import RLModule

import fuzzy_rllib
from fuzzy_rllib.answers.tables import as_text, table_of
from fuzzy_rllib.deploy.manifest import read_recording

ROUNDS = 10
C_TIMER = """
#include <stdio.h>
#include <time.h>
#include "policy.h"
int main(void) {
    static float obs[4096][POLICY_OBS_DIM];
    float action[POLICY_ACTION_DIM];
    const size_t count = fread(obs, sizeof obs[0], 4096, stdin);
    const clock_t start = clock();
    long calls = 0;
    while (clock() - start < CLOCKS_PER_SEC / 20)
        for (size_t i = 0; i < count; i++, calls++)
            if (policy_act(obs[i], action)) return 1;
    printf("%f", 1e6 * (double)(clock() - start) / CLOCKS_PER_SEC / (double)calls);
    return 0;
}
"""


def microseconds(act: Callable[[Any], object], inputs: list[Any]) -> float:
    start = time.process_time()
    for each in inputs:
        act(each)
    return 1e6 * (time.process_time() - start) / len(inputs)


def python_times(bundle: Path, checkpoint: Path, states: np.ndarray) -> dict[str, float]:
    """RLlib's batches are made beforehand, and its action is left as a tensor; `act` starts from NumPy."""
    policy, module = fuzzy_rllib.load_policy(bundle), RLModule.from_checkpoint(str(checkpoint))
    states = np.tile(states, (4, 1))  # a round should outlast the refilling of the caches
    batches = [{"obs": torch.from_numpy(obs[None])} for obs in states]
    rounds = [
        (microseconds(policy.act, list(states)), microseconds(module.forward_inference, batches))
        for _ in range(ROUNDS)
    ]
    ours, theirs = np.min(rounds, axis=0).tolist()
    return {"act, us": ours, "RLlib, us": theirs, "RLlib / act": theirs / ours}


def c_figures(bundle: Path, states: np.ndarray) -> dict[str, float]:
    def run(*command: str, given: bytes = b"") -> str:
        return subprocess.run(
            command, cwd=bundle, input=given, capture_output=True, check=True
        ).stdout.decode()

    (bundle / "timer.c").write_text(C_TIMER)
    run("gcc", "-std=c99", "-O2", "-c", "policy.c")
    run("gcc", "-std=c99", "-O2", "timer.c", "policy.o", "-o", "timer", "-lm")
    return {
        "source, bytes": (bundle / "policy.c").stat().st_size,
        "object, bytes": int(run("size", "policy.o").splitlines()[1].split()[3]),
        "C, us": min(float(run("./timer", given=states.tobytes())) for _ in range(5)),
    }


def fuzzylite_time(bundle: Path, states: np.ndarray) -> float:
    engine = fuzzylite.FllImporter().from_file(bundle / "policy.fll")

    def act(obs: list[float]) -> None:
        for variable, value in zip(engine.input_variables, obs, strict=True):
            variable.value = value
        engine.process()

    return min(microseconds(act, states[:8].tolist()) for _ in range(5))


def measure(sweep: str, variant: str | None, store: str | None) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        bundle, checkpoint = Path(folder, "bundle"), Path(folder, "module")
        pulled = fuzzy_rllib.pull(sweep, bundle, variant=variant, rl_module=checkpoint, store=store)
        states = read_recording(bundle).visited()
        row = {key: pulled[key] for key in ("sweep", "variant", "rules")} | python_times(
            bundle, checkpoint, states
        )
        if "policy.c" in pulled["files"]:
            row |= c_figures(bundle, states)
        if "policy.fll" in pulled["files"]:
            theirs = fuzzylite_time(bundle, states)
            row |= {"pyfuzzylite, us": theirs, "pyfuzzylite / C": theirs / row["C, us"]}
    return row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sweeps", nargs="+")
    parser.add_argument("--store")
    parser.add_argument("--variant", action="append")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    rows = [
        measure(sweep, variant, arguments.store)
        for sweep in arguments.sweeps
        for variant in arguments.variant or [None]
    ]
    print(as_text(table_of(rows)))


if __name__ == "__main__":
    main()
