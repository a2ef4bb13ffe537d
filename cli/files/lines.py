"""Bytes in a user's encoding to lines of UTF-8, as they arrive."""

import codecs
import re
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from itertools import chain

from ...schemas.errors import InputError

CHUNK_BYTES = 1 << 18
LONGEST_BYTES = 1 << 26  # of a line, and of what must be read whole
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# Undecodable bytes become a byte that UTF-8 never has, so that they spoil their own line and no other.
codecs.register_error("textshield-spoil", lambda error: ("\udcff", getattr(error, "end", 0)))


def chunks(file: BufferedIOBase) -> Iterator[bytes]:
    """The first is long enough to hold a signature, unless a line or the file ends sooner."""
    first = b""
    while len(first) < 4 and b"\n" not in first and (chunk := file.read1(CHUNK_BYTES)):
        first += chunk
    yield first
    while chunk := file.read1(CHUNK_BYTES):
        yield chunk


def whole(parts: Iterable[bytes], name: str, advice: str) -> bytes:
    content = bytearray()
    for part in parts:
        content += part
        if len(content) > LONGEST_BYTES:
            raise InputError(f"{name} has more than {LONGEST_BYTES:,} bytes: {advice}")
    return bytes(content)


def is_utf8(line: bytes) -> bool:
    try:
        line.decode()
    except UnicodeDecodeError:
        return False
    return True


def _guess(sample: bytes, among: list[str]) -> str | None:
    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=among, threshold=0.5, preemptive_behaviour=False).best()
    return best.encoding if best else None


def _guess_legacy(block: bytes) -> str | None:
    """Among what Chinese and German Excel write. Left to choose from all, the guess reads short Chinese as Korean."""
    sample = b"\n".join(line for line in block.splitlines() if not line.isascii())
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", sample)]
    # An umlaut and the letter after it are valid GB18030 too, but in Chinese few high bytes stand alone.
    return _guess(sample, ["cp1252"] if 3 * runs.count(1) > 2 * sum(runs) else ["gb18030", "cp1252"])


def _is_mostly_utf8(block: bytes) -> bool:
    """A few damaged lines do not make it another encoding."""
    valid = block.decode(errors="ignore")
    size = len(valid.encode())
    return size - len(valid.encode("ascii", "ignore")) >= 2 * (len(block) - size)


def _to_utf8(parts: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    for text in codecs.iterdecode(parts, encoding, "textshield-spoil"):
        yield text.encode(errors="surrogateescape")


class Lines:
    """Iterates over lists of lines, without their endings. `encoding` is None while all has been ASCII."""

    def __init__(self, first: bytes, rest: Iterator[bytes], name: str, encoding: str | None) -> None:
        self._name = name
        self.encoding = encoding or next((known for mark, known in _BOMS.items() if first.startswith(mark)), None)
        if not self.encoding and (b"\n\0" in first or b"\0\n" in first) and 100 * first.count(0) > len(first):
            self.encoding = _guess(first[: len(first) & ~1], ["utf_16_le", "utf_16_be"])
        self._chunks: Iterable[bytes] = chain([first], rest)

    @property
    def fault(self) -> str:
        """What to say of a line that is not valid."""
        return f"not {(self.encoding or 'utf-8').upper()}; if the whole file is in another encoding, give --encoding"

    def __iter__(self) -> Iterator[list[bytes]]:
        if self.encoding in (None, "utf-8"):
            blocks = map(self._decoded, self._blocks(self._chunks))
        else:
            blocks = self._blocks(_to_utf8(self._chunks, self.encoding))
        try:
            yield next(blocks, b"").removeprefix(codecs.BOM_UTF8).splitlines()
            yield from map(bytes.splitlines, blocks)
        except UnicodeError as error:  # raised in spite of the handler, as when UTF-16 lacks its mark
            raise InputError(f"{self._name} is not {self.encoding}: {error}") from error

    def _blocks(self, parts: Iterable[bytes]) -> Iterator[bytes]:
        """Whole lines, as many as have arrived."""
        unfinished, after_return = bytearray(), False
        for chunk in parts:
            chunk, after_return = chunk.removeprefix(b"\n") if after_return else chunk, chunk.endswith(b"\r")
            if end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1:
                yield bytes(unfinished) + chunk[:end]
                unfinished.clear()
            unfinished += chunk[end:]
            if len(unfinished) > LONGEST_BYTES:
                raise InputError(f"{self._name} has a line of more than {LONGEST_BYTES:,} bytes")
        yield bytes(unfinished)

    def _decoded(self, block: bytes) -> bytes:
        if self.encoding is None and not block.isascii():
            if _is_mostly_utf8(block):
                self.encoding = "utf-8"
            elif guess := _guess_legacy(block):
                self.encoding = guess
            else:
                raise InputError(f"{self._name} is not UTF-8, UTF-16, GB18030 or Windows-1252 text: give --encoding")
        return block if self.encoding in (None, "utf-8") else b"".join(_to_utf8([block], self.encoding))
