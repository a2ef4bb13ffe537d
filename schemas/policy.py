"""The policy file: how scores and terms become actions."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from .verdict import Action

Probability = Annotated[float, Field(ge=0, le=1)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


class ThresholdRule(_Section):
    """Thresholds for the comments that match each of label, lang and scene that is given."""

    label: str | None = None
    lang: str | None = None
    scene: str | None = None
    review: Probability | Literal["never"] | None = None
    block: Probability | Literal["never"] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.review is None and self.block is None:
            raise ValueError("give review, block or both")
        if isinstance(self.review, float) and isinstance(self.block, float) and self.review > self.block:
            raise ValueError(f"review ({self.review}) is above block ({self.block})")
        return self


class DenyList(_Section):
    terms: list[str]
    action: Literal["review", "block"] = "block"
    label: str | None = None


class PolicyFile(_Section):
    format_version: Literal[1]
    name: str = Field("policy", pattern=r"^[\w.-]{1,64}$")
    thresholds: list[ThresholdRule] = []
    deny: list[DenyList] = []
    allow: list[str] = []
    audit_rate: Probability = Field(0.0, description="share of passes sent to review")
    disguised: Action = Field("review", description="for heavily disguised text that the corrector cannot resolve")
    abstain: Action = Field("review", description="for text on which the German and English classifier abstains")
    unsupported_language: Action = Field("review", description="for a language that has no model")
