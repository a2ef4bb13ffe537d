"""What the classifier learns from: texts with targets that blend each source's labels with the teacher's scores."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from random import Random

import numpy as np

from . import seed_data
from .corpora import LABELS, Row, sample
from .disguiser import decorate
from .folding import fold
from .materials import Materials
from .pairs import Pair, join, same
from .sounds import emoji_words

LONGEST = 160
CLAUSE = re.compile(r"[^，。！？；,!?;\s]+[，。！？；,!?;\s]*")
# Frames for a term of each kind. Harmless words go into the same ones, so that no frame gives the label away.
FRAMES = {
    "noun": ("{}", "你个{}", "你这个{}", "真是个{}", "一群{}", "楼主是{}吧", "{}一个", "这{}又来了", "你就是{}"),
    "adj": ("真{}", "你怎么这么{}", "这人太{}了", "你是不是{}", "你好{}啊"),
    "curse": ("{}", "{}！", "{}吧", "楼上的{}"),
    "slang": ("{}", "{}！", "真的{}", "{}啊"),
}
MARKS = "...。。。，，！！？？…~-_+=*#@/()【】“”:;\ufffd\ufffd\ufffd"
HARMLESS = {
    "noun": "天才 好人 学生 老师 大神 小可爱 宝贝 高手 新人 吃货 老乡 帅哥 美女 程序员 小朋友 人才 学霸 粉丝",
    "adj": "厉害 可爱 聪明 辛苦 温柔 认真 幸运 忙 快 困 棒 漂亮 有趣 年轻",
    "curse": "加油 早点睡 注意安全 生日快乐 谢谢你 保重 说得对 快回家",
}


@dataclass(frozen=True, slots=True)
class Lesson:
    text: str
    target: np.ndarray  # one probability for each label; NaN where nothing is known


def fragments(rows: Sequence[Row], count: int) -> list[str]:
    """Clauses of longer comments. The teacher's scores for them show which part of a comment carries its label."""
    rng, found = Random(0), {}
    for row in rng.choices(rows, k=count * 2) if rows else ():
        if len(clauses := CLAUSE.findall(row.text)) > 1:
            start = rng.randrange(len(clauses))
            if 4 <= len(text := "".join(clauses[start : start + rng.choice((1, 1, 2))]).rstrip("，, ")) <= 30:
                found[text] = None
    return list(found)[:count]


def transfer_texts(materials: Materials, counts: dict[str, int]) -> dict[str, list[str]]:
    """The training texts that the teacher scores, by source."""
    texts = {source: [row.text for row in sample(materials.rows, {source: n})] for source, n in counts.items()}
    heated = [row for source in ("cold", "swsr", "illegal-text") for row in materials.select(source, "train")]
    texts["fragments"] = fragments(heated, counts.get("fragments", 0))
    return {source: list(dict.fromkeys(found)) for source, found in texts.items()}


class LessonStream:
    """An endless, seeded supply of lessons. Harmless text is disguised exactly as often as harmful text."""

    def __init__(
        self,
        materials: Materials,
        scores: dict[str, dict[str, np.ndarray]],
        shares: dict[str, float],
        trust: dict[str, float],
        disguised_share: float,
    ) -> None:
        self._materials, self._disguised_share = materials, disguised_share
        pools: dict[str, list[Lesson]] = {}
        for source in shares:
            taught, weight = scores.get(source, {}), trust.get(source, 0.5)
            labels = {row.text: np.array(row.labels, np.float32) for row in materials.select(source, "train")}
            pools[source] = []
            for text in labels or taught:
                given = labels.get(text, np.full(len(LABELS), np.nan, np.float32))
                if text in taught:
                    given = np.where(np.isnan(given), taught[text], weight * given + (1 - weight) * taught[text])
                # A row that says nothing of abuse is of use only where it is harmful in another way.
                if not np.isnan(given[0]) or np.nansum(given) > 0.5 or source == "fbs-sms":
                    pools[source].append(Lesson(text, given))
        self._harmless = [
            lesson
            for source in ("reviews", "douban", "news", "microblogs")
            for lesson in pools.get(source, [])[:8000]
            if lesson.target.max() < 0.05
        ]
        in_terms = "".join(word for term in seed_data.terms() if term.kind != "slang" for word in term.stand_ins)
        self._emoji = [symbol for symbol in emoji_words() if symbol not in in_terms]
        self._draws: dict[str, Callable[[Random], Lesson]] = {
            source: lambda rng, pool=pool: rng.choice(pool) for source, pool in pools.items() if pool
        }
        if "terms" in shares:
            self._draws["terms"] = self._term
        if "scraps" in shares:
            self._draws["scraps"] = self._scrap
        self._sources = list(self._draws)
        self._weights = list(accumulate(shares[source] for source in self._sources))

    def _term(self, rng: Random) -> Lesson:
        term = rng.choice([term for term in rng.sample(seed_data.terms(), 20) if term.kind in FRAMES])
        word, abusive = term.plain, term.kind != "slang"
        if abusive and rng.random() < 0.3:
            word, abusive = rng.choice(HARMLESS[term.kind].split()), False
        return Lesson(rng.choice(FRAMES[term.kind]).format(word), np.array([0.995 * abusive, 0, 0], np.float32))

    def _scrap(self, rng: Random) -> Lesson:
        """Next to no content, which chat is full of and the corpora lack: marks, numbers, a few characters."""
        words = rng.choice(self._harmless).text if self._harmless else MARKS
        start = rng.randrange(len(words))
        choices = (rng.choice(MARKS), str(rng.randrange(1000)), rng.choice(self._emoji), words[start : start + 2])
        parts = [part * rng.choice((1, 1, 2, 3, 6)) for part in rng.choices(choices, (5, 1, 2, 2), k=rng.randint(1, 2))]
        return Lesson("".join(parts), np.zeros(len(LABELS), np.float32))

    def draw(self, rng: Random) -> tuple[Pair, np.ndarray]:
        (pair,), target = self.variants(rng, 1)
        return pair, target

    def variants(self, rng: Random, count: int) -> tuple[list[Pair], np.ndarray]:
        """One lesson: once if it is plain or harmless, or else in `count` disguises, as an attacker tries them."""
        source = rng.choices(self._sources, cum_weights=self._weights)[0]
        lesson = self._draws[source](rng)
        text, pairs = fold(lesson.text[:LONGEST]), []
        if rng.random() < 0.15:  # some sources have no punctuation, which must not give them away
            text = re.sub(r"[,。!?、 ]+", rng.choice(("", " ")), text) or text
        if source == "seeds" and rng.random() < 0.45:
            pairs = [self._materials.seed_pairs[lesson.text]]
        elif rng.random() < self._disguised_share:
            pairs = [self._materials.disguiser(text, rng)]
            # Light disguises only: the hardest would always be a heavy one, which would make heaviness the offence.
            if np.nanmax(lesson.target) > 0.5:
                pairs += [self._materials.disguiser(text, rng, heavy_share=0) for _ in range(count - 1)]
        pairs = pairs or [same(text)]
        if self._harmless and rng.random() < (0.4 if source == "terms" else 0.08):  # padding excuses nothing
            padding = same(fold(rng.choice(self._harmless).text[: rng.randint(6, 60)]))
            gap, order = same(rng.choice(",。 ")), rng.choice((1, -1))
            pairs = [join([pair, gap, padding][::order]) for pair in pairs]
        return [decorate(pair, rng) for pair in pairs] if rng.random() < 0.06 else pairs, lesson.target
