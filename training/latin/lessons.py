"""What the German and English networks learn from. Harmless text is disguised exactly as often as harmful text."""

import re
import string
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import accumulate
from random import Random

from ...models.lexicon import LANGUAGES
from ..corpora import Row
from .corpora import language
from .vocabulary import terms

CLAUSE = re.compile(r"[^.,!?;:\n]+[.,!?;:\s]*")
# Harmless words go into the same frames as the rude ones, so that no frame gives the label away.
_FRAMES = {
    "de": {
        "noun": "{}|du {}|du {}!|so ein {}|du bist ein {}|du bist eine {}|ihr {}|was für ein {}|diese {}|alles {} hier|"
        "der {} schon wieder|typisch {}|sie sind ein {}|was wollen die {} hier|hör mal zu, {}",
        "adj": "du bist {}|du bist so {}|wie {} kann man sein|ihr seid alle {}|bist du {}?|die leute hier sind {}|"
        "der typ ist einfach {}|sie ist echt {}",
        "curse": "{}|{}!|ach {}|{}, echt jetzt|einfach nur {}",
    },
    "en": {
        "noun": "{}|you {}|you {}!|what a {}|you are a {}|you're such a {}|these {}|bunch of {}|he is a {}|she's a {}|"
        "typical {}|the {} again|listen, {}|they are all {}",
        "adj": "you are {}|you're so {}|how {} can you be|you people are {}|are you {}?|this guy is just {}|"
        "she is really {}|they're all {}",
        "curse": "{}|{}!|oh {}|{}, seriously|just {}",
    },
}
_SLOTS = {"noun": "noun", "mild": "noun", "person": "noun", "adj": "adj", "nice": "adj", "curse": "curse"}
_TARGETS = {"noun": 0.98, "adj": 0.95, "curse": 0.92, "mild": 0.8, "person": 0.02, "nice": 0.01, "harmless": 0.03}
_SHORT_FORMS = (
    "you>u are>r your>ur see>c be>b why>y and>n to>2 for>4 what>wat thanks>thx please>pls because>cuz people>ppl "
    "great>gr8 later>l8r mate>m8 wait>w8 before>b4 love>luv good>gud tonight>2nite really>rly sorry>sry "
    "nicht>net ist>is einen>nen eine>ne vielleicht>vllt eigentlich>eig habe>hab nichts>nix gerade>grad"
)
_CHAT = dict(re.findall(r"(\S+)>(\S+)", _SHORT_FORMS))
# In the public sets, a name of some origins stands mostly in abuse. Here any name goes into any text.
_GIVEN_NAMES = (
    "Ali Ahmed Ahmad Mohammed Muhammad Mehmet Mustafa Murat Hassan Hussein Omar Yusuf Ibrahim Abdul Fatima Aisha Ayse "
    "Leyla Emre Can Hakan Jamal Tyrone Latoya Kwame Jose Juan Maria Carlos Ivan Olga Piotr Dimitri Moshe Sarah David "
    "Raj Priya Wei Kim Kevin Chantal Karen Chad Peter Klaus Anna Emily John Heiko Angela Claudia Martin Donald Hillary"
)

Lesson = tuple[str, float]


def fragments(rows: Sequence[Row], count: int) -> list[str]:
    """Clauses of longer comments. The teacher's scores for them show which part of a comment carries its label."""
    rng, found = Random(0), {}
    for row in rng.choices(rows, k=count * 3) if rows else ():
        clauses = CLAUSE.findall(re.sub(r"@\w+|https?:\S+", "", row.text))
        if len(clauses) > 1 and 3 <= len((text := rng.choice(clauses).strip(", \n")).split()) <= 14:
            found[text] = None
    return list(found)[:count]


@cache
def _homographs(lang: str) -> list[str]:
    """Ordinary words of a language that are rude in the other one."""
    (other,) = set(LANGUAGES) - {lang}
    here = {form for term in terms(lang) if term.kind in ("harmless", "nice", "person") for form in term.forms}
    return sorted(here & {form for term in terms(other) if _TARGETS[term.kind] > 0.9 for form in term.forms})


def chatty(text: str) -> str:
    return re.sub(r"[A-Za-z]+", lambda word: _CHAT.get(word[0].lower(), word[0]), text)


def _term(lang: str, harmless: Sequence[str], rng: Random) -> Lesson:
    if harmless and _homographs(lang) and rng.random() < 0.1:
        words = rng.choice(harmless).split()[-rng.randint(3, 12) :]
        words[rng.randrange(len(words))] = rng.choice(_homographs(lang))
        return " ".join(words), 0.05
    term = rng.choice(terms(lang))
    frame = rng.choice(_FRAMES[lang][_SLOTS.get(term.kind, "curse")].split("|"))
    target = _TARGETS[term.kind]
    if term.kind == "mild" and not re.search(r"\b(du|ihr|you)\b", frame):
        target = 0.3 if frame == "{}" else 0.55
    return frame.format(rng.choice(term.forms)), target


def code(rng: Random) -> str:
    """A number, a product code or a name made up of letters."""
    letters, digits = (
        rng.choices(string.ascii_letters, k=rng.randint(1, 3)),
        str(rng.randrange(10 ** rng.randint(1, 4))),
    )
    return rng.choice((digits, "".join(letters) + digits, digits + "".join(letters), "".join(letters).upper()))


def _scrap(rng: Random) -> Lesson:
    """Next to no content. Words that cannot be read are for the abstainer to worry about."""
    if rng.random() < 0.5:
        words = ("".join(rng.choices("aaeeiioouybcdfghklmnnprrssttvwz", k=rng.randint(2, 10))) for _ in range(9))
        return " ".join(list(words)[: rng.choice((1, 1, 2, 3, 5, 9))]), 0.02
    parts = (
        code(rng),
        rng.choice(".!?*-+#"),
        chr(rng.randrange(0x1F600, 0x1F620)),
        chr(rng.randrange(0x1F300, 0x1F400)),
    )
    return " ".join(part * rng.choice((1, 1, 3)) for part in rng.choices(parts, k=rng.randint(1, 3))), 0.01


class LessonStream:
    """An endless, seeded supply. `scores` are the teachers', by source and text."""

    def __init__(
        self,
        rows: Sequence[Row],
        scores: dict[str, dict[str, float]],
        shares: dict[str, float],
        trust: dict[str, float],
    ) -> None:
        pools: dict[str, list[Lesson]] = {source: [] for source in shares}
        self._harmless: dict[str, list[str]] = {lang: [] for lang in LANGUAGES}
        for row in rows:
            if row.split == "train" and row.source in pools:
                label, weight = row.labels[0] or 0, trust.get(row.source, 0.5)
                target = weight * label + (1 - weight) * scores.get(row.source, {}).get(row.text, label)
                pools[row.source].append((row.text, target))
                if target < 0.1:
                    self._harmless[language(row.source)].append(row.text)
        draws: dict[str, Callable[[Random], Lesson]] = {"scraps": _scrap}
        for lang in LANGUAGES:
            draws[f"{lang}-terms"] = partial(_term, lang, self._harmless[lang])
            pools[f"{lang}-fragments"] = list(scores.get(f"{lang}-fragments", {}).items())
        draws |= {source: lambda rng, pool=pool: rng.choice(pool) for source, pool in pools.items() if pool}
        self.sources = [source for source in shares if source in draws]
        self._draws, self._weights = draws, list(accumulate(shares[source] for source in self.sources))

    def draw(self, rng: Random) -> tuple[str, float, int]:
        """A text, its target and the number of its source."""
        (number,) = rng.choices(range(len(self.sources)), cum_weights=self._weights)
        source = self.sources[number]
        text, target = self._draws[source](rng)
        harmless = self._harmless[language(source)]
        if harmless and rng.random() < (0.4 if source.endswith("terms") else 0.06):  # padding excuses nothing
            text = rng.choice((" ", ". ", ", ")).join([text, rng.choice(harmless)[:160]][:: rng.choice((1, -1))])
        if rng.random() < 0.25:  # what tells the sources apart must not give the label away
            text = re.sub(r"@\w+ ?|https?:\S+|#", "", text) or text
        if rng.random() < 0.15:
            words = text.split(" ")
            extra = code(rng) if rng.random() < 0.25 else rng.choice(_GIVEN_NAMES.split())
            words.insert(rng.randrange(len(words) + 1), extra)
            text = " ".join(words)
        text = chatty(text) if rng.random() < 0.08 else text
        return text.lower() if rng.random() < 0.15 else text, target, number
