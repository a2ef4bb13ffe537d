"""Draw characters, and teach the g-CNN to place look-alikes close together."""

import random
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from fontTools.ttLib import TTFont
from PIL import Image, ImageDraw, ImageFont
from torch.nn import functional

from ..models.networks.glyph import GLYPH_SIZE, GlyphCNN
from ..schemas.errors import InputError
from .confusions import Confusions
from .loop import autocast, device, fit

# (file, face within it, Debian package). A character is drawn in the first font that has it.
FONTS = (
    ("NotoSansCJK-Regular.ttc", 2, "fonts-noto-cjk"),
    ("HanaMinA.ttf", 0, "fonts-hanazono"),
    ("HanaMinB.ttf", 0, "fonts-hanazono"),
    ("Symbola_hint.ttf", 0, "fonts-symbola"),
    ("unifont_upper.otf", 0, "fonts-unifont"),
)
BATCH_PAIRS = 256


@cache
def _fonts() -> list[tuple[ImageFont.FreeTypeFont, frozenset[int]]]:
    fonts = []
    for name, face, _ in FONTS:
        try:
            font = ImageFont.truetype(name, GLYPH_SIZE - 1, face, layout_engine=ImageFont.Layout.BASIC)
        except OSError as error:
            packages = " ".join(dict.fromkeys(package for *_, package in FONTS))
            raise InputError(f"training needs the font {name}; on Debian, install {packages}") from error
        fonts.append((font, frozenset(TTFont(str(font.path), fontNumber=face, lazy=True).getBestCmap() or ())))
    return fonts


def drawable(character: str) -> bool:
    return any(ord(character) in covered for _, covered in _fonts())


def render(characters: Sequence[str], first_font: int = 0) -> np.ndarray:
    """uint8 [characters, 24, 24]; blank where no font has the character."""
    images = np.zeros((len(characters), GLYPH_SIZE, GLYPH_SIZE), np.uint8)
    fonts = _fonts()[first_font:]
    for i, character in enumerate(characters):
        if font := next((font for font, covered in fonts if ord(character) in covered), None):
            image = Image.new("L", (GLYPH_SIZE, GLYPH_SIZE))
            ImageDraw.Draw(image).text((GLYPH_SIZE / 2, GLYPH_SIZE - 3), character, 255, font, "ms")
            images[i] = np.asarray(image)
    return images


def pretrain(confusions: Confusions, width: int, steps: int, checkpoint: Path) -> GlyphCNN:
    """Contrastive training: a character should pick out its look-alike, in either of two fonts, from a batch."""
    groups = [
        (character, sorted(set(others)))
        for table in (confusions.look_alikes, confusions.radicals, confusions.radicals, confusions.martian)
        for character, others in table.items()
    ]
    characters = sorted({character for key, others in groups for character in (key, *others)})
    number = {character: i for i, character in enumerate(characters)}
    images = torch.from_numpy(np.stack([render(characters), render(characters, 1)])).to(device())
    torch.manual_seed(0)
    network = GlyphCNN(width, (16, 48, 128)).to(device())

    def loss(step: int) -> torch.Tensor:
        rng = random.Random(step)
        batch = rng.sample(groups, min(BATCH_PAIRS, len(groups)))
        chosen = [number[key] for key, _ in batch] + [number[rng.choice([key, *others])] for key, others in batch]
        fonts = [int(rng.random() < 0.2) for _ in chosen]
        left, right = functional.normalize(network(images[fonts, chosen])).chunk(2)
        logits, targets = 12 * (left @ right.T).float(), torch.arange(len(batch), device=device())
        return functional.cross_entropy(logits, targets) + functional.cross_entropy(logits.T, targets)

    fit(network, loss, steps, 6e-3, checkpoint)
    return network


@torch.no_grad()
def embed(network: GlyphCNN, images: np.ndarray) -> torch.Tensor:
    """Unit vectors, [glyphs, width]."""
    with autocast():
        vectors = [network(part.to(device())) for part in torch.from_numpy(images).split(512)]
    return functional.normalize(torch.cat(vectors)).cpu()
