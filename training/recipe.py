"""A training recipe: which data, which corrector and which classifier. It is a TOML file."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..models.language import CHINESE
from ..schemas.errors import InputError, describe
from .alphabet import AlphabetRecipe
from .calibration import ThresholdRecipe
from .corpora import SOURCES
from .latin.recipe import WordRecipe
from .paper.train_classifier import PaperClassifierRecipe
from .paper.train_nmt import NmtRecipe
from .teacher import TeacherRecipe
from .train_classifier import ClassifierRecipe
from .train_corrector import CorrectorRecipe, NoCorrectorRecipe

FOLDER = Path(__file__).parent / "recipes"


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format_version: Literal[1]
    name: str = Field(pattern=r"^\w[\w-]*$")
    tokenisation: Literal["characters"] = "characters"
    without: list[str] = Field([], description="sources that are left out")
    alphabet: AlphabetRecipe = AlphabetRecipe()
    window: int = Field(256, ge=8, description="longest row that the networks read at once")
    dev_rows: int = Field(15_000, description="rows that calibrate the scores and choose the thresholds")
    suspicion: float = Field(0, ge=0, description="log-odds that each unresolved character adds to the scores")
    thresholds: ThresholdRecipe = ThresholdRecipe()
    teacher: TeacherRecipe | None = None
    corrector: Annotated[CorrectorRecipe | NmtRecipe | NoCorrectorRecipe, Field(discriminator="kind")]
    classifier: Annotated[ClassifierRecipe | PaperClassifierRecipe, Field(discriminator="kind")]

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        named = {*self.without, *getattr(self.corrector, "shares", ()), *getattr(self.classifier, "shares", ())}
        if self.teacher:
            named |= {*self.teacher.rows, *self.teacher.labelled}
        if unknown := named - {*SOURCES, "fragments", "terms", "scraps"}:
            raise ValueError(f"unknown source {min(unknown)!r}; the sources are: {', '.join(SOURCES)}")
        return self

    @property
    def languages(self) -> list[str]:
        return [CHINESE]

    @classmethod
    def load(cls, name: str | Path) -> "Recipe":
        if not isinstance(recipe := load_recipe(name), Recipe):
            raise InputError(f"recipe {name} is not for Chinese")
        return recipe


def load_recipe(name: str | Path) -> Recipe | WordRecipe:
    """A file, or one of the recipes that ship. `extends` names a recipe whose values this one overrides."""
    try:
        content = _read(Path(name))
        return (WordRecipe if content.get("tokenisation") == "words" else Recipe).model_validate(content)
    except ValidationError as error:
        raise InputError(f"recipe {name}: {describe(error)}") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"recipe {name}: {error}") from error
    except RecursionError as error:
        raise InputError(f"recipe {name} extends itself") from error


def _read(path: Path) -> dict:
    if not path.is_file() and not (path := FOLDER / f"{path}.toml").is_file():
        shipped = ", ".join(sorted(file.stem for file in FOLDER.glob("*.toml")))
        raise InputError(f"there is no recipe {path.stem}; give a file, or one of: {shipped}")
    content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    base = _read(Path(content.pop("extends"))) if "extends" in content else {}
    for key, value in content.items():
        old = base.get(key)
        same_kind = isinstance(old, dict) and isinstance(value, dict) and value.get("kind") in (None, old.get("kind"))
        base[key] = base[key] | value if same_kind else value
    return base
