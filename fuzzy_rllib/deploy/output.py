"""Writing folders and files: never over what is there unless asked, and never by halves."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fuzzy_rllib.errors import InputError

BUNDLE_FILES = {"policy.json", "policy.onnx", "states.json", "rules.md", "policy.c", "policy.h", "policy.fll"}


def check_folder(out: Path, overwrite: bool, replaceable: set[str] = BUNDLE_FILES) -> None:
    """Refuse a folder that holds anything, unless asked to overwrite it and all it holds is `replaceable`."""
    with _writing(out):
        if not out.exists():
            return
        if not out.is_dir():
            raise InputError(f"{out} is a file. Name a folder.")
        names = {entry.name for entry in out.iterdir()}
    if out.resolve() == Path.cwd():
        raise InputError(
            f"{out} is the current folder, which cannot be replaced. Name a new folder inside it."
        )
    if strangers := sorted(names - replaceable):
        raise InputError(
            f"{out} holds other files, such as {strangers[0]}, and is left alone. Name a new folder."
        )
    if names and not overwrite:
        raise InputError(f"{out} is already filled. Name a new folder, or pass --overwrite to replace it.")


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `out` if the block succeeds, and vanishes if it does not."""
    out = out.resolve()
    with _scratch_beside(out) as scratch:
        draft, old = scratch / "new", scratch / "old"
        draft.mkdir()
        yield draft
        try:
            if out.exists():
                out.rename(old)
            draft.rename(out)
        finally:
            if old.exists() and not out.exists():
                old.rename(out)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).write_bytes(content)


def check_file(path: str | Path | None, suffixes: tuple[str, ...], overwrite: bool) -> None:
    """Refuse a file that could not be written, before the work that would fill it."""
    if path is None:
        return
    path = Path(path).expanduser()
    with _writing(path):
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise InputError(f"{path} should be the name of a {' or '.join(suffixes)} file.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Name a new file, or pass --overwrite to replace it.")


def write_file(path: str | Path, content: bytes) -> None:
    path = Path(path).expanduser().resolve()
    with _scratch_beside(path) as scratch:
        (scratch / path.name).write_bytes(content)
        (scratch / path.name).replace(path)


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    """On the same file system, where a rename is all or nothing."""
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, prefix=".writing-") as scratch:
            yield Path(scratch)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
