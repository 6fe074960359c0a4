"""Reading runs' files. One that is missing or damaged is an error that names it, and says what to do."""

from collections.abc import Callable, Sequence

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.backend import Entry, Result
from fuzzy_rllib.tracking.experiment import Experiment


def read_file(experiment: Experiment, entry: Entry, path: str, parse: Callable[[bytes], Result]) -> Result:
    """`parse` raises `ValueError` for what it cannot trust."""
    try:
        content = experiment.artifacts(entry).read(path)
    except FileNotFoundError:
        content = None
    return _parsed(entry, path, content, parse)


def read_files(
    experiment: Experiment, files: Sequence[tuple[Entry, str]], parse: Callable[[bytes], Result]
) -> list[Result]:
    """Many small ones, in few requests."""
    contents = experiment.backend.read_files([(entry.artifact_uri, path) for entry, path in files])
    return [_parsed(*file, content, parse) for file, content in zip(files, contents, strict=True)]


def _parsed(entry: Entry, path: str, content: bytes | None, parse: Callable[[bytes], Result]) -> Result:
    if content is None:
        raise _unusable(entry, path, "missing")
    try:
        return parse(content)
    except ValueError:
        raise _unusable(entry, path, "damaged") from None


def _unusable(entry: Entry, path: str, fault: str) -> InputError:
    return InputError(
        f"{path} of {entry.tags[layout.NAME]!r} (run {entry.run_id}) is {fault}. Restore the store's"
        " artifacts, or delete that run in MLflow's UI and run the sweep again."
    )
