"""How much is trained and measured. The defaults suit one CPU core."""

from dataclasses import dataclass, field, replace

from ..attack import Rules
from ..teacher import TeacherRecipe

TITLES = {"hasoc": "HASOC 2019", "germeval2021": "GermEval 2021"}
GBERT = TeacherRecipe("deepset/gbert-base", lower_case=False, batch_rows=16, learning_rate=6e-5)


@dataclass(frozen=True)
class Plan:
    recipe: TeacherRecipe = GBERT
    # Harmless and toxic training rows. Toxic ones are repeated, or the model would learn to answer "harmless".
    counts: dict[str, tuple[int, int]] = field(
        default_factory=lambda: {"hasoc": (1470, 736), "germeval2021": (1898, 1476)}
    )
    abstain_recipe: TeacherRecipe = replace(GBERT, batch_rows=8, learning_rate=8e-5)
    abstain_rows: int = 450  # training rows that are attacked; half as many more are added as they are
    abstain_longest: int = 160  # characters
    abstain_rules: Rules = Rules(max_tries=3)
    encoder_steps: int = 1500
    vocabulary_words: int = 1_000_000  # the most to take from wordfreq, which has fewer

    rows: int = 1000  # of each test set
    attack_rows: int = 30  # toxic test rows that the undefended model catches
    attribution_rows: int = 10
    # Characters of an attacked test row. Few of HASOC's toxic ones are short.
    longest: dict[str, int] = field(default_factory=lambda: {"hasoc": 280, "germeval2021": 160})
    rules: Rules = Rules(max_tries=6)
    patient_rules: Rules = Rules(max_words=12, max_tries=12)  # for the character attack whose successes are replayed
