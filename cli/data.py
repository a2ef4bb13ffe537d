"""`textshield data`."""

import argparse
from collections import Counter

from ..schemas.settings import Settings

SETTINGS = ("data_dir",)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mirror", metavar="URL", help="a server that has GitHub's files as /OWNER/NAME/COMMIT/PATH")


def run(settings: Settings, args: argparse.Namespace) -> None:
    from ..training import corpora, download
    from ..training.latin import corpora as latin

    fetched = download.download(download.sources(), settings.data_dir, args.mirror or download.GITHUB)
    rows = corpora.load(settings.data_dir) + latin.load(settings.data_dir)
    counts = Counter((row.source, row.split) for row in rows)
    print(f"{'source':14}{'train':>8}{'dev':>8}{'test':>8}")
    for source in (*corpora.SOURCES, *latin.SOURCES):
        print(f"{source:14}" + "".join(f"{counts[source, split]:8,}" for split in ("train", "dev", "test")))
    print(
        f"Downloaded {fetched} files to {settings.data_dir}. Each set has its own terms, and some are non-commercial."
    )
