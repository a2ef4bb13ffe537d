"""A Triton model repository on disk.

Triton keeps one configuration for all versions of a model, so its own version numbers cannot pin an ensemble to
its steps. Each export therefore writes new models under a name of their own, and the manifest says which are current.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import orjson
from pydantic import ValidationError

from ..schemas.errors import RepositoryError, describe
from ..schemas.manifest import FORMAT_VERSION, Ensemble, Manifest

SHIPPED = Path(__file__).resolve().parent.parent / "triton_repo"
MANIFEST = "manifest.json"
TABLES = "tables.npz"

Step = Literal["corrector", "classifier"]

# Tensor names. A row is one window of one comment; id 0 pads it. For the columns of a row of words, see `lexicon`.
IDS = "ids"  # int32 [rows, length, 3]: character, pinyin and glyph id
CORRECTED = "corrected"  # int32 [rows, corrected length, 3]
LENGTHS = "lengths"  # int32 [rows, 1]: corrected length
POSITIONS = "positions"  # int32 [rows, corrected length]: the input position behind each corrected character
UNRESOLVED = "unresolved"  # int32 or float32 [rows, 1]: about how many characters are still disguised
SCORES = "scores"  # float32 [rows, labels]
EVIDENCE = "evidence"  # float32 [rows, corrected length, labels]: how much each character speaks for each label
ABSTAIN = "abstain"  # float32 [rows, 1]: from 0.5, the classifier will not vouch for a low score. Not all have it
STEP_OUTPUTS: dict[Step, tuple[str, ...]] = {
    "corrector": (CORRECTED, LENGTHS, POSITIONS, UNRESOLVED),
    "classifier": (SCORES, EVIDENCE),
}


def step_name(ensemble: str, step: Step) -> str:
    return f"{ensemble}-{step}"


def _read_manifest(path: Path) -> Manifest:
    try:
        content = orjson.loads(path.read_bytes())
        if isinstance(content, dict) and (found := content.get("format_version")) != FORMAT_VERSION:
            raise RepositoryError(f"{path} has format {found}; this release reads format {FORMAT_VERSION}")
        return Manifest.model_validate(content)
    except OSError as error:
        raise RepositoryError(f"cannot read {path}: {error.strerror}") from error
    except ValidationError as error:
        raise RepositoryError(f"{path} is not a manifest: {describe(error)}") from error
    except orjson.JSONDecodeError as error:
        raise RepositoryError(f"{path} is not JSON: {error}") from error


@dataclass(frozen=True)
class Repository:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path | str | None = None) -> Self:
        path = Path(path or SHIPPED)
        return cls(path, _read_manifest(path / MANIFEST))

    def ensemble(self, lang: str | None = None) -> Ensemble:
        """The one that serves a language, by default the first."""
        for ensemble in self.manifest.ensembles:
            if lang is None or lang in ensemble.languages:
                return ensemble
        served = ", ".join(lang for ensemble in self.manifest.ensembles for lang in ensemble.languages)
        raise RepositoryError(f"{self.path} has no model for {lang!r}; it serves: {served}")

    def tables(self, ensemble: str) -> Path:
        return self.path / ensemble / "1" / TABLES

    def tokenizer(self, ensemble: str) -> Path:
        """Of a user's own classifier."""
        return self.graph(ensemble, "classifier").with_name("tokenizer.json")

    def graph(self, ensemble: str, step: Step) -> Path:
        return self.path / step_name(ensemble, step) / "1" / "model.onnx"


def version_manifest(path: Path, version: str) -> Path:
    """Where the manifest of an exported version is kept, so that it can be made current again."""
    return path / f"manifest-{version}.json"


def activate(path: Path, version: str) -> None:
    """Make an exported version the current one, atomically. Running workers follow."""
    known = sorted(file.stem.removeprefix("manifest-") for file in path.glob("manifest-*.json"))
    if version not in known:
        raise RepositoryError(f"{path} has no version {version}; it has: {', '.join(known) or 'none'}")
    for ensemble in _read_manifest(version_manifest(path, version)).ensembles:
        for model in (ensemble.name, *(step_name(ensemble.name, step) for step in STEP_OUTPUTS)):
            if not (path / model).is_dir():
                raise RepositoryError(f"version {version} needs {path / model}, which is gone")
    partial = path / f"{MANIFEST}.partial"
    with partial.open("wb") as file:
        file.write(version_manifest(path, version).read_bytes())
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path / MANIFEST)
