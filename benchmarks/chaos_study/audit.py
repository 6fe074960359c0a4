"""Prints what MLflow's own client finds of a sweep, as JSON: audit.py NAME TRACKING_URI"""

import json
import os
import sys

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

from mlflow import MlflowClient

name, uri = sys.argv[1:]
client = MlflowClient(uri)
everything = client.search_runs([client.get_experiment_by_name(name).experiment_id])
record = {"running": sum(run.info.status == "RUNNING" for run in everything), "runs": [], "trials": []}
for run in everything:
    tags = run.data.tags
    if tags["kind"] == "proposal":
        record["trials"].append([run.info.run_name, run.data.params, run.data.metrics.get("tuning/return")])
    elif tags["kind"] == "run":
        curves = {
            key: sorted(
                (point.step, point.value) for point in client.get_metric_history(run.info.run_id, key)
            )
            for key in run.data.metrics
            if key.startswith(("train/", "validation/", "vs_updates/", "test/"))
        }
        weights = json.loads(tags.get("fuzzy.training", "{}")).get("weights_sha256")
        record["runs"].append({"run": [tags["variant"], tags["seed"]], "weights": weights, "curves": curves})
record["runs"].sort(key=lambda run: run["run"])
record["trials"].sort(key=lambda trial: trial[0])
print(json.dumps(record))
