"""Disguise a user's own comments, kind by kind, with no public data: from libraries, seeds and the shipped model."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from random import Random

import numpy as np
from safetensors import safe_open

from ..models.normaliser import GLYPH, Tables
from ..models.repository import Repository
from ..schemas import Verdict
from . import seed_data
from .bugs import COMMON_NOISE, Bugs
from .confusions import Confusions
from .folding import fold
from .sounds import HAN

LOOK_ALIKES = 12  # nearest shapes for each character, of which training held out one in eight
CHINESE_KINDS = {
    "noise": ("Insert", "Spaced"),
    "pinyin": ("PyConvert/1", "PyConvert/2"),
    "misspelt pinyin": ("PyConvert/3", "PyConvert/4", "PyConvert/5"),
    "initials": ("Initials",),
    "homophones": ("PhoneticSim/1", "PhoneticSim/2"),
    "near sounds": ("NearSound",),
    "look-alikes": ("GlyphSim/1", "GlyphSim/2", "GlyphSim/3"),
    "split characters": ("Split/1", "Split/2"),
    "traditional script": ("Sim2Trad/1",),
    "emoji and digits": ("Picture",),
    "swapped order": ("Swap",),
    "mixture": ("Mixture",),
}

Disguise = Callable[[str, Verdict, Random], str]


def _look_alikes(characters: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Neighbours in the glyph embedding, which the g-CNN made and training leaves as it is."""
    shipped = Repository.open()
    name = shipped.ensemble("zh").name
    with safe_open(shipped.graph(name, "classifier").with_name("weights.safetensors"), "np") as weights:
        shapes = weights.get_tensor("encoder.glyphs.weight").astype(np.float32)
    glyphs = Tables.load(shipped.tables(name)).ids[:, GLYPH]
    others = np.array([code for code in range(0x4E00, 0x9FA6) if glyphs[code]])
    among = shapes[glyphs[others]].T
    for character in characters:
        if "一" <= character <= "龥" and (glyph := glyphs[ord(character)]):
            nearest = np.argpartition(-shapes[glyph] @ among, LOOK_ALIKES)[: LOOK_ALIKES + 1]
            yield from ((character, chr(code)) for code in sorted(others[nearest].tolist()))


def shipped_bugs(texts: Sequence[str], *, unseen: bool = True) -> Bugs:
    """Bugs for the characters of the texts. `unseen` ones swap only pairs that training's own tables held out."""
    own = Counter(fold("".join(texts)))
    counts = own + Counter(fold("".join(seed_data.plain(text) for _, text in seed_data.comments())))
    splits = {character: ways.split("|") for character, ways in seed_data.rows(seed_data.FOLDER / "splits.tsv")}
    shapes = _look_alikes(sorted(own))
    return Bugs(Confusions.build(counts, shapes, (), splits, COMMON_NOISE, unseen=unseen))


def _chinese(bugs: Bugs, names: Sequence[str]) -> Disguise:
    def disguise(text: str, verdict: Verdict, rng: Random) -> str:
        """The pairs of characters that gave the comment away."""
        pairs = [(i, min(i + 2, end)) for start, end in verdict.spans for i in range(start, end, 2)]
        words = [(start, end) for start, end in pairs if len(HAN.findall(text[start:end])) == end - start]
        return bugs.disguise(text, words, names, rng)

    return disguise


def kinds(lang: str, texts: Sequence[str]) -> dict[str, Disguise]:
    """The ways to disguise these texts. A text that a kind cannot change comes back as it is."""
    if lang == "zh":
        bugs = shipped_bugs(texts)
        return {kind: _chinese(bugs, names) for kind, names in CHINESE_KINDS.items()}
    if lang in ("de", "en"):
        from .latin import disguises

        return {kind: lambda text, _, rng, kind=kind: disguises.disguise(text, kind, rng) for kind in disguises.KINDS}
    return {}
