"""A trained corrector and classifier, as a run folder and a model repository both store them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, cast

import safetensors.torch
import torch
from pydantic import BaseModel, ValidationError
from torch import nn

from ..models.lexicon import Lexicon
from ..models.normaliser import Tables
from ..models.repository import STEP_OUTPUTS, TABLES, Repository, Step
from ..schemas.errors import RepositoryError, describe
from ..schemas.manifest import Thresholds
from .graphs import Ranges
from .latin.recipe import WordRecipe
from .recipe import Recipe

SUMMARY = "training.json"
TUNED = "tuned-"
WEIGHTS = "weights.safetensors"


class Summary(BaseModel):
    """What export needs beside the weights."""

    format_version: Literal[1] = 1
    recipe: Recipe | WordRecipe
    thresholds: dict[str, Thresholds]  # in the order of the classifier's outputs
    ranges: dict[Step, Ranges]
    tuned: bool = False  # on a user's own comments, after the recipe


def weights(network: nn.Module) -> bytes:
    tensors = {name: t.half() if t.is_floating_point() else t for name, t in network.state_dict().items()}
    return safetensors.torch.save({name: tensor.contiguous() for name, tensor in tensors.items()})


@dataclass(frozen=True)
class Trained:
    summary: Summary
    tables: Tables | Lexicon
    networks: dict[Step, nn.Module]

    def save(self, folder: Path) -> None:
        """The summary comes last: a folder that has it is complete."""
        folder.mkdir(parents=True, exist_ok=True)
        self.tables.save(folder / TABLES)
        for step, network in self.networks.items():
            (folder / f"{step}.safetensors").write_bytes(weights(network))
        (folder / SUMMARY).write_text(self.summary.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def of_run(cls, folder: Path) -> list[Self]:
        """A recipe's run holds one model. Fine-tuning leaves one for each ensemble that it had rows for."""
        return [cls.from_run(one) for one in sorted(folder.glob(f"{TUNED}*/")) or [folder]]

    @classmethod
    def from_run(cls, folder: Path) -> Self:
        if not (folder / SUMMARY).exists():
            raise RepositoryError(f"{folder} holds no finished training: run `textshield train`, or give --run-dir")
        return cls._load(folder, {step: folder / f"{step}.safetensors" for step in STEP_OUTPUTS})

    @classmethod
    def from_repository(cls, repository: Repository, lang: str | None = None) -> Self:
        """The model for one language, by default the repository's first."""
        ensemble = repository.ensemble(lang)
        if ensemble.classifier_batch_size:
            raise RepositoryError(
                f"{ensemble.name} in {repository.path} is a shielded model, and has no weights of ours"
            )
        name = ensemble.name
        files: dict[Step, Path] = {step: repository.graph(name, step).with_name(WEIGHTS) for step in STEP_OUTPUTS}
        return cls._load(repository.tables(name).parent, files)

    @classmethod
    def _load(cls, folder: Path, files: dict[Step, Path]) -> Self:
        try:
            summary = Summary.model_validate_json((folder / SUMMARY).read_bytes())
        except ValidationError as error:
            raise RepositoryError(f"{folder / SUMMARY}: {describe(error)}") from error
        tables = (Lexicon if isinstance(summary.recipe, WordRecipe) else Tables).load(folder / TABLES)
        with torch.random.fork_rng([]):
            networks: dict[Step, nn.Module] = {
                "corrector": summary.recipe.corrector.build(tables.sizes),
                "classifier": summary.recipe.classifier.build(tables.sizes),
            }
        if summary.tuned:  # it may have labels of its own
            head = cast(nn.Linear, networks["classifier"].head)
            networks["classifier"].head = nn.Linear(head.in_features, len(summary.thresholds))
        for step, network in networks.items():
            try:
                network.eval().load_state_dict(safetensors.torch.load_file(files[step]))
            except (safetensors.SafetensorError, RuntimeError) as error:
                raise RepositoryError(f"cannot load {files[step]}: {error}") from error
        return cls(summary, tables, networks)
