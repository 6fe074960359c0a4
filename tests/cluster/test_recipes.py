"""The files in cluster/ that cannot be run without Docker or Kubernetes, and the `resources` section."""

import re
import tomllib
from pathlib import Path

import psutil
import pytest
import yaml

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.execution.pool import workers_here
from fuzzy_rllib.execution.resources import Resources
from fuzzy_rllib.execution.software import software
from fuzzy_rllib.sweep.planning import make_plan

ROOT = Path(__file__).parents[2]


def test_rays_autoscaler_reads_the_manifest_as_none_to_ten_workers():
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    manifest = yaml.safe_load((ROOT / "cluster/kuberay.yaml").read_text())
    manifest["metadata"]["namespace"] = "default"
    kinds = _derive_autoscaling_config_from_ray_cr(manifest)["available_node_types"]
    assert kinds["headgroup"]["resources"]["CPU"] == 0
    assert (kinds["cores"]["min_workers"], kinds["cores"]["max_workers"]) == (0, 10)
    assert kinds["cores"]["resources"] == {"CPU": 4, "memory": 6 * 2**30}

    spec = manifest["spec"]
    pods = [group["template"]["spec"] for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"])]
    containers = [container for pod in pods for container in pod["containers"]]
    assert spec["rayVersion"] == software()["ray"]
    assert {each["image"] for each in containers} == {f"fuzzy-rllib:{software()['fuzzy-rllib']}"}
    for each in (*containers, spec["autoscalerOptions"]):
        assert "RAY_AUTH_TOKEN" in {variable["name"] for variable in each["env"] if "valueFrom" in variable}


def test_the_image_copies_all_that_the_wheel_is_built_from_and_nothing_else_is_let_in():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {"pyproject.toml", project["project"]["readme"], *wheel["packages"], *wheel["force-include"]}
    copied = " ".join(re.findall(r"^COPY (.*) \S+$", (ROOT / "cluster/Dockerfile").read_text(), re.M)).split()
    let_in = re.findall(r"^!(.*)", (ROOT / "cluster/Dockerfile.dockerignore").read_text(), re.M)
    assert set(copied) == set(let_in) == needed | {"constraints.txt"}


def test_resources_change_no_run():
    plain = make_plan("quickstart")
    asking = make_plan("quickstart", ["resources={cpus: 2, memory: 1.5 GB, custom: {licence: 1}}"])
    assert asking.resources.for_ray() == {"CPU": 2, "memory": 1_500_000_000, "licence": 1}
    assert Resources(memory="2Gi").memory == 2**31
    assert asking.variants == plain.variants
    assert "resources" not in plain.model_dump()


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("memory=4", "unit"), ("memory=lots", "memory"), ("cpus=0", "cpus"), ("custom.CPU=1", "resources.cpus")],
)
def test_bad_resources_are_refused(setting, cause):
    with pytest.raises(InputError, match=cause):
        make_plan("quickstart", [f"resources.{setting}"])


def test_one_machine_holds_as_many_workers_as_its_cores_and_memory_allow():
    memory = psutil.virtual_memory().total
    assert workers_here(8, Resources(cpus=3)) == 2
    assert workers_here(8, Resources(memory=memory // 3)) == 3
    assert workers_here(1, Resources(cpus=2, memory=2 * memory)) == 1
