"""An output file that appears whole or not at all, and replaces another only with `--force`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from ..schemas.errors import InputError


@contextmanager
def new_file(path: Path, *, force: bool, keep_empty: bool = True, private: bool = True) -> Iterator[BinaryIO]:
    """A `private` one may hold users' text, so only its owner can read it."""

    def check() -> None:
        if path.exists() and not (force and path.is_file()):
            raise InputError(f"{path} exists; give --force to replace it" if path.is_file() else f"{path} is no file")

    check()
    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"{path.parent} is not a folder")
    # Beside the target, so that the rename is atomic: a worker may be watching that file.
    with TemporaryDirectory(".partial", f".{target.name}-", target.parent) as folder:
        (partial := Path(folder, target.name)).touch(0o600 if private else 0o666)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if keep_empty or partial.stat().st_size:
            check()
            partial.replace(target)
