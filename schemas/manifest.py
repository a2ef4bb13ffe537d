"""`manifest.json`: which ensembles of a model repository are served, and for what."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 1

Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]  # names become paths, so they cannot leave the repository


class Thresholds(BaseModel):
    model_config = ConfigDict(frozen=True)

    review: float
    block: float


class Ensemble(BaseModel):
    """A corrector and a classifier, with their tables. The name ends in a hash of all three."""

    model_config = ConfigDict(frozen=True)

    name: Name
    languages: list[str] = Field(min_length=1)
    labels: list[str] = Field(min_length=1)
    tokenisation: Literal["characters", "words"] = "characters"
    window: int = Field(ge=8, description="longest row that it reads at once")
    max_batch_size: int = Field(ge=1)
    pad_to: int = Field(1, ge=1, description="rows are padded to a multiple of this, so that Triton can merge requests")
    suspicion: float = Field(0, ge=0, description="log-odds added to a row's scores for each unresolved character")
    thresholds: dict[str, Thresholds]
    classifier_batch_size: int | None = Field(
        default=None,
        ge=1,
        description="set if the classifier is a user's own, called apart from the corrector: most rows a call",
    )


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: Literal[1] = FORMAT_VERSION
    version: Name
    ensembles: list[Ensemble] = Field(min_length=1)
