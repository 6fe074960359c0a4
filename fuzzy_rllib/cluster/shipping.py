"""The files that go to a cluster: the sweep file and the user's own modules that it reaches. Nothing else."""

import io
import zipfile
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import Plan
from fuzzy_rllib.sweep.identity import code_files, file_digest
from fuzzy_rllib.sweep.user_code import importable, installed_sources, named_modules

MAX_BYTES = 100 * 2**20  # what Ray's dashboard takes


@dataclass(frozen=True)
class Shipment:
    files: dict[str, Path]
    """By their place in the upload. A module lies where its name says, wherever Python found it here."""
    digests: dict[str, str]
    """Of those modules, and of the installed packages that the sweep names, which the cluster must have."""

    @classmethod
    def of(cls, plan: Plan, sweep: Path) -> Self:
        folder, files = sweep.parent, {sweep.name: sweep}
        digests: dict[str, str] = {}
        kinds = {
            (each.settings["env"]["id"], each.settings["policy"]["name"]): each.settings
            for each in plan.variants
        }
        for settings in kinds.values():
            with redirect_stdout(io.StringIO()), importable(folder, [settings]):  # planning has shown it
                reached = code_files(folder, settings)
                installed = {
                    name for each in named_modules(settings) for name in installed_sources(folder, each)
                }
            for name, path in reached.items():
                place = name if name in installed else _place(name, path)
                if digests.setdefault(place, file_digest(path)) != file_digest(path):
                    raise InputError(
                        f"Two of your modules are called `{name}`. Rename {path} to submit them."
                    )
                if name not in installed:
                    files[place] = path
        return cls(files, digests)

    def zipped(self) -> bytes:
        """The same files give the same bytes, so nodes unpack them once."""
        if (size := sum(path.stat().st_size for path in self.files.values())) > MAX_BYTES:
            raise InputError(
                f"The sweep's modules have {size:,} bytes and the limit is {MAX_BYTES:,}. Install the large"
                " ones on the cluster and here, as a package."
            )
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for place, path in sorted(self.files.items()):
                archive.writestr(zipfile.ZipInfo(place), path.read_bytes(), zipfile.ZIP_DEFLATED)
        return buffer.getvalue()


def _place(module: str, path: Path) -> str:
    parts = module.split(".")
    return str(PurePosixPath(*(parts if path.stem == "__init__" else parts[:-1]), path.name))
