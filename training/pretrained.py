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


@cache
def sentence_encoder() -> tuple[Any, Any]:
    """Its tokenizer and its network."""
    from transformers import AutoModel, AutoTokenizer

    from .loop import device

    return load(AutoTokenizer, SENTENCE_ENCODER), load(AutoModel, SENTENCE_ENCODER).to(device())
