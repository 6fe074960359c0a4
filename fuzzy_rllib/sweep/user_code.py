"""The user's own environment and policy modules: which files they are, and importing them as they are now."""

import ast
import importlib
import re
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from fuzzy_rllib.errors import InputError

_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[\w./-]+")
_NEVER_THE_USERS = sys.stdlib_module_names | {"fuzzy_rllib", "__main__"}


def named_modules(settings: dict[str, Any]) -> list[str]:
    """The modules before the colons in a variant's `env.id` and `policy.name`."""
    names = (settings["env"]["id"], settings["policy"]["name"])
    return [name.partition(":")[0] for name in names if ":" in name]


@contextmanager
def importable(folder: Path, variants: Iterable[dict[str, Any]]) -> Iterator[None]:
    """Import the modules that these variants' settings name from their source, looking in `folder` first.

    Python would reuse a module that it has imported before, or bytecode whose source changed within the same
    second. Here it does neither and writes no bytecode. The caller's own imports, path and registered
    environments are put back afterwards, so that one variant's modules never serve the next.
    """
    finder = _FreshFinder(folder)
    hidden: dict[str, ModuleType] = {}
    path, registry, imported = list(sys.path), dict(gymnasium.registry), set(sys.modules)
    sys.path.insert(0, str(folder))
    sys.meta_path.insert(0, finder)
    importlib.invalidate_caches()
    try:
        for name in sources(folder, {name for v in variants for name in named_modules(v)}):
            if name in sys.modules:
                hidden[name] = sys.modules.pop(name)
        for env_id, spec in registry.items():
            if entry_module(spec) in hidden:
                del gymnasium.registry[env_id]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Overriding environment")  # a fresh import registers again
            yield
    finally:
        sys.meta_path.remove(finder)
        sys.path[:] = path
        for name in finder.found:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)
        # A library that was first imported here stays imported, and would not register its own again.
        libraries = sys.modules.keys() - imported
        for env_id, spec in list(gymnasium.registry.items()):
            if env_id not in registry and entry_module(spec).partition(".")[0] not in libraries:
                del gymnasium.registry[env_id]
        gymnasium.registry.update(registry)


def entry_module(spec: EnvSpec) -> str:
    """The module that holds a registered environment's class."""
    entry_point = spec.entry_point
    return (entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")).split(
        ":"
    )[0]


def sources(folder: Path, modules: Iterable[str]) -> dict[str, Path]:
    """The files of these modules and of the user's modules that they import, found without running any.

    Installed packages are left out. A folder stands for a package without `__init__.py`.
    """
    waiting = list(modules)
    seen: set[str] = set()
    found: dict[str, Path] = {}
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        if (package := name.partition(".")[0]) in _NEVER_THE_USERS:
            _refuse_namesake(package, folder)
            continue
        path = _path_of(_find(name, folder))
        if path is None or _is_installed(name, path, folder):
            continue
        found[name] = path
        waiting += [name.rpartition(".")[0] or name, *_imported_by(name, path)]
    return dict(sorted(found.items()))


def _refuse_namesake(package: str, folder: Path) -> None:
    """Whether Python's module or the user's got imported would depend on what was imported before."""
    spec = PathFinder.find_spec(package, [str(folder)]) if package in sys.stdlib_module_names else None
    if spec and spec.has_location:
        raise InputError(
            f"Your module `{package}` has the name of one of Python's own. Rename {spec.origin}."
        )


def installed_sources(folder: Path, module: str) -> dict[str, Path]:
    """Every Python file of the installed package that a module belongs to; none if it is not installed."""
    package = module.partition(".")[0]
    path = None if package in _NEVER_THE_USERS else _path_of(_find(package, folder))
    if path is None or not _is_installed(package, path, folder):
        return {}
    root = path.parent if path.stem == "__init__" else path
    files = root.rglob("*.py") if root.is_dir() else [root]
    return {file.relative_to(root.parent).as_posix(): file for file in files}


def _find(name: str, folder: Path) -> ModuleSpec | None:
    """Like `importlib.util.find_spec`, which would import the parent packages and trust `sys.modules`."""
    parent, _, last = name.rpartition(".")
    if not last.isidentifier():
        return None
    if parent:
        package = _find(parent, folder)
        within = package and package.submodule_search_locations
        return PathFinder.find_spec(last, list(within)) if within else None
    editable = (
        finder.find_spec(name, None) for finder in sys.meta_path if not isinstance(finder, _FreshFinder)
    )
    return PathFinder.find_spec(name, [str(folder), *sys.path]) or next(filter(None, editable), None)


def _path_of(spec: ModuleSpec | None) -> Path | None:
    if spec and spec.has_location:
        return Path(str(spec.origin))
    return next(map(Path, spec.submodule_search_locations or ()), None) if spec else None


def _imported_by(name: str, path: Path) -> Iterator[str]:
    """Every name that might be a module which this one imports, inside functions and entry points too."""
    if path.suffix != ".py":
        return
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    with suppress(SyntaxError, ValueError, OSError):  # importing it will say what is wrong
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Import(names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module, names, level):
                    with suppress(ImportError):
                        source = resolve_name("." * level + (module or ""), package)
                        yield from (source, *(f"{source}.{alias.name}" for alias in names))
                case ast.Call(ast.Name("import_module") | ast.Attribute(attr="import_module"), [first, *_]):
                    if isinstance(first, ast.Constant):
                        yield str(first.value)
                case ast.Constant(str(text)) if entry_point := _ENTRY_POINT.fullmatch(text):
                    yield entry_point[1]


def _is_installed(name: str, path: Path, folder: Path) -> bool:
    depth = name.count(".") + (path.stem == "__init__")
    root = path.parents[min(depth, len(path.parents) - 1)]
    return root != folder and _holds_libraries(root)


@cache
def _holds_libraries(root: Path) -> bool:
    named_so = not {"site-packages", "dist-packages"}.isdisjoint(root.parts)
    return named_so or root.is_relative_to(sysconfig.get_path("stdlib")) or any(root.glob("*.dist-info"))


class _FreshLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _FreshFinder(MetaPathFinder):
    """Loads the user's modules without bytecode, and leaves every other to Python."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.found: set[str] = set()

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.partition(".")[0] in _NEVER_THE_USERS:
            return None
        spec = PathFinder.find_spec(fullname, path) if path else _find(fullname, self._folder)
        file = _path_of(spec)
        if spec is None or file is None or _is_installed(fullname, file, self._folder):
            return None
        self.found.add(fullname)
        if file.suffix == ".py":
            spec.loader = _FreshLoader(fullname, str(file))
        return spec
