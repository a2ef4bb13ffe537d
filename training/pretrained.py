"""Load Hugging Face models."""

from functools import cache
from pathlib import Path
from typing import Any

from ..schemas.errors import InputError

SENTENCE_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def load(kind: Any, name: str | Path, **options: Any) -> Any:
    try:
        return kind.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load {name}: {str(error).splitlines()[0]}") from error


def sentence_encoder() -> tuple[Any, Any]:
    """Its tokenizer and its network, loaded once."""
    return _encoder(SENTENCE_ENCODER)


@cache
def _encoder(name: str) -> tuple[Any, Any]:
    from transformers import AutoModel, AutoTokenizer

    from .loop import device

    return load(AutoTokenizer, name), load(AutoModel, name).to(device())
