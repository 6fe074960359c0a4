import importlib
import os
import py_compile
import sys

import gymnasium
import pytest

from fuzzy_rllib.algorithms.ppo.settings import PPOSettings
from fuzzy_rllib.envs.describing import describe
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.running.work import UserCode

PLANT = """
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

from tank_parts.sizes import INPUTS

print("loading the tank")


class Tank(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.observation_space = gymnasium.spaces.Box(-1, 1, (INPUTS,))

    def step(self, action):
        import tank_lazy


gymnasium.register("PlannedTank-v0", entry_point=Tank)
"""
FILES = {
    "tank_plant.py": PLANT,
    "tank_parts/sizes.py": "from . import deep\nINPUTS = 3\n",
    "tank_parts/deep.py": "",
    "tank_lazy.py": "ENTRY = 'tank_entry:Thing'\n",
    "tank_entry.py": "",
    "tank_policy.py": "from torch.nn import Linear\n",
}
ON_TANK = "env: tank_plant:PlannedTank-v0\npolicy: tank_policy:Linear"


@pytest.fixture
def tank(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.fixture
def first_run(plan_of):
    return lambda *arguments: plan_of(*arguments).variants[0].runs[0]


@pytest.mark.parametrize(
    "change",
    [
        "algorithm.lr=0.5",
        "policy.order=0",
        "env.kwargs.max_episode_steps=9",
        "evaluation.checkpoint=last",
        "evaluation.validations=3",
        "seeds=[1]",
    ],
)
def test_what_decides_the_weights_changes_both_identities(first_run, change):
    before, after = first_run(), first_run("", change)
    assert before.identity != after.identity
    assert before.evaluation_identity != after.evaluation_identity


@pytest.mark.parametrize("change", ["evaluation.episodes=7", "evaluation.conditions.a.max_episode_steps=9"])
def test_a_change_to_testing_alone_keeps_the_training(first_run, change):
    before, after = first_run(), first_run("", change)
    assert before.identity == after.identity
    assert before.evaluation_identity != after.evaluation_identity


@pytest.mark.parametrize(
    "text", ["name: other", "seeds: [0, 50]", "variants: {renamed: {policy.order: 1}, added: {policy: mlp}}"]
)
def test_names_company_and_spelt_out_defaults_change_nothing(first_run, text):
    assert first_run(text) == first_run()


def test_an_algorithms_revision_changes_the_identity(first_run, monkeypatch):
    before = first_run()
    monkeypatch.setattr(PPOSettings, "revision", PPOSettings.revision + 1)
    assert first_run().identity != before.identity


STUDENTS = """
    variants:
      grandchild: {algorithm: {name: distill, teacher: child}}
      child: {algorithm: {name: distill, teacher: wise}}
      wise: {policy: mlp}
"""


def test_a_student_follows_its_teachers_settings_but_not_its_name(first_run, variants_of):
    assert variants_of(STUDENTS)["child"].teacher == "wise"
    assert first_run(STUDENTS.replace("wise", "sage")) == first_run(STUDENTS)
    assert first_run(STUDENTS, "variants.wise.algorithm.lr=0.5").identity != first_run(STUDENTS).identity


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("variants.child.algorithm.teacher=wize", "Did you mean `wise`"),
        ("variants.child.algorithm.teacher=child", "`child` needs `child`"),
        ("variants.child.algorithm.teacher=grandchild", "circle"),
        ("variants.wise.seeds=4", "lacks the seeds 4, 5"),
        ("variants.wise.env=Acrobot-v1", "other observations or actions"),
    ],
)
def test_a_teacher_that_cannot_teach_is_refused(refusal, change, expected):
    assert expected in refusal(STUDENTS, change)


@pytest.mark.parametrize("edited", FILES)
def test_editing_any_module_that_the_users_code_reaches_changes_the_identity(tank, first_run, edited):
    before = first_run(ON_TANK)
    (tank / edited).write_text(FILES[edited] + "EDITED = 1\n")
    assert first_run(ON_TANK).identity != before.identity


def test_of_installed_packages_only_the_named_one_counts(tank, first_run, monkeypatch):
    libraries = tank / "site-packages"
    (libraries / "installed_nets").mkdir(parents=True)
    (libraries / "installed_nets/__init__.py").write_text(
        "from torch.nn import Linear\nimport installed_tool"
    )
    (libraries / "installed_tool.py").touch()
    monkeypatch.syspath_prepend(libraries)
    sweep = "policy: installed_nets:Linear"
    before = first_run(sweep)
    (libraries / "installed_tool.py").write_text("UPGRADED = 1")
    assert first_run(sweep) == before
    (libraries / "installed_nets/layers.py").touch()
    assert first_run(sweep).identity != before.identity


def test_other_files_and_line_ends_do_not_change_the_identity(tank, first_run):
    before = first_run(ON_TANK)
    (tank / "notes.py").write_text("x = 1")
    (tank / "tank_plant.py").write_text(PLANT, newline="\r\n")
    assert first_run(ON_TANK) == before


def test_a_second_plan_sees_an_edit_that_bytecode_and_earlier_imports_would_hide(tank, plan_of, monkeypatch):
    sizes = tank / "tank_parts/sizes.py"
    monkeypatch.syspath_prepend(tank)
    imported = importlib.import_module("tank_parts.sizes")
    py_compile.compile(sizes)
    assert plan_of(ON_TANK).variants[0].parameters == (3 + 1) * 2

    written = sizes.stat()
    sizes.write_text(sizes.read_text().replace("3", "5"))
    os.utime(sizes, ns=(written.st_atime_ns, written.st_mtime_ns))
    assert plan_of(ON_TANK).variants[0].parameters == (5 + 1) * 2
    assert sys.modules["tank_parts.sizes"] is imported
    for name in ("tank_parts", "tank_parts.sizes", "tank_parts.deep"):
        del sys.modules[name]


def test_planning_leaves_no_trace(tank, plan_of, refusal, capsys, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    path = list(sys.path)
    plan_of(ON_TANK)
    refusal(ON_TANK + "\nselect: {metric: depth}")
    assert list(tank.rglob("__pycache__")) == []
    assert (sys.path, capsys.readouterr().out) == (path, "")
    assert [name for name in sys.modules if name.startswith("tank_")] == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def broken(:", "SyntaxError"),
        ("import absent", "absent"),
        ("raise OSError('two\\nmore\\nlines')", "two"),
    ],
)
def test_a_module_that_cannot_be_imported_is_refused(tank, refusal, source, expected):
    (tank / "tank_parts/deep.py").write_text(source)
    assert expected in refusal(ON_TANK)


GUARDED = """
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Tank(CartPoleEnv):
    metadata = {{"render_modes": [], "metrics": {{"{metric}": "min"}}}}

if "SharedTank-v0" not in gymnasium.registry:
    gymnasium.register("SharedTank-v0", Tank)
"""


def test_two_modules_that_register_one_id_each_get_their_own_plant(tmp_path, plan_of):
    for metric in ("level", "flow"):
        (tmp_path / f"tank_{metric}.py").write_text(GUARDED.format(metric=metric))
    plan = plan_of(
        "variants: {level: {env: 'tank_level:SharedTank-v0'}, flow: {env: 'tank_flow:SharedTank-v0'}}"
    )
    for variant in plan.variants:
        assert list(variant.metrics)[-1] == variant.name
        with UserCode.of(plan, tmp_path).named_by([variant.settings]).imported():  # as a reused worker does
            assert list(describe(EnvSettings(**variant.settings["env"])).metrics)[-1] == variant.name
    assert "SharedTank-v0" not in gymnasium.registry


def test_a_helper_reached_by_extending_the_path_is_watched(tank, plan_of):
    (tank / "lib").mkdir()
    (tank / "lib/tank_physics.py").touch()
    (tank / "tank_plant.py").write_text(
        f"import sys\nsys.path.append(r'{tank}/lib')\nimport tank_physics{PLANT}"
    )
    before = plan_of(ON_TANK)
    code = UserCode.of(before, tank)
    code.check()
    (tank / "lib/tank_physics.py").write_text("EDITED = 1")
    assert plan_of(ON_TANK).variants[0].runs != before.variants[0].runs
    with pytest.raises(InputError, match="tank_physics was edited"):
        code.check()


def test_a_module_named_like_one_of_pythons_is_refused(tank, refusal):
    (tank / "wave.py").touch()
    (tank / "tank_lazy.py").write_text("import wave")
    assert "`wave` has the name of one of Python's own" in refusal(ON_TANK)


def test_set_reaches_every_variant_of_a_users_class(tank, variants_of):
    sweep = "policy: tank_policy:Linear\nvariants: {a: {policy.bias: true}, b: , c: {policy: mlp}}"
    variants = variants_of(sweep, "policy.bias=false")
    assert [variant.settings["policy"].get("bias") for variant in variants.values()] == [False, False, None]


def test_an_environment_that_ignores_its_seed_is_warned_of(tank, plan_of):
    assert plan_of(ON_TANK.replace("tank_plant:PlannedTank-v0", "CartPole-v1")).warnings == []
    unseeded = "    def reset(self, **_):\n        return self.observation_space.sample(), {}\n\n    def step"
    (tank / "tank_plant.py").write_text(PLANT.replace("    def step", unseeded))
    (warning,) = plan_of(ON_TANK).warnings
    assert "Two resets" in warning
