"""Fetch the public data sets from their GitHub repositories, at fixed commits."""

import hashlib
import json
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

from tqdm import tqdm

from ..schemas.errors import InputError

GITHUB = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Source:
    file: str
    repo: str
    commit: str
    path: str
    sha256: str


def sources() -> list[Source]:
    return [Source(**entry) for entry in json.loads((Path(__file__).parent / "sources.json").read_bytes())]


def download(wanted: list[Source], folder: Path, mirror: str = GITHUB) -> int:
    """Fetch the files that `folder` lacks, and return how many. A file gets its name only once its hash is right."""
    missing = [source for source in wanted if not (folder / source.file).exists()]
    for source in tqdm(missing, desc="download", unit="file", disable=not missing):
        url = f"{mirror.rstrip('/')}/{source.repo}/{source.commit}/{quote(source.path)}"
        try:
            with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
                content = response.read()
        except (OSError, HTTPException, ValueError) as error:
            raise InputError(f"cannot download {source.file} from {source.repo}: {error}") from error
        if hashlib.sha256(content).hexdigest() != source.sha256:
            raise InputError(f"{source.file} from {source.repo} has the wrong SHA-256, and was not saved")
        target = folder / source.file
        target.parent.mkdir(parents=True, exist_ok=True)
        (partial := folder / "download.partial").write_bytes(content)
        partial.replace(target)
    return len(missing)
