"""Padded rows as one sequence, so that no arithmetic is spent on padding.

Token 0 of a packed sequence is a blank that belongs to no row. It is every token's neighbour beyond the ends of
that token's own row, so a row never sees its batch-mates, and it keeps every tensor from being empty.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..normaliser import CHARACTER, PAD, PINYIN, SILENT


def where(mask: Tensor) -> Tensor:
    return mask.nonzero()[:, 0]


def take(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, in the form that a CPU does quickest: in ONNX Runtime, or for the gradient."""
    if torch.jit.is_tracing():  # pyright: ignore[reportPrivateImportUsage]
        if values.dim() > 1:
            return values[index]
        return values.gather(0, index) if index.dim() == 1 else values.gather(0, index.flatten()).view_as(index)
    if not values.requires_grad:
        return values[index]
    return values.index_select(0, index.flatten()).reshape(*index.shape, *values.shape[1:])


def with_blank(values: Tensor, blank: int = 0) -> Tensor:
    return torch.cat([values.new_full((1, *values.shape[1:]), blank), values])


class Tokens(NamedTuple):
    ids: Tensor  # [tokens, 3]
    row: Tensor  # [tokens]; -1 for the blank
    column: Tensor  # [tokens]
    lengths: Tensor  # [rows]

    def neighbours(self, hops: tuple[int, ...]) -> dict[int, Tensor]:
        """For each hop, [tokens, 3]: the token before, itself, and the token after.

        Hop 0 is the adjacent token. Hop k is the k-th that has a sound, so noise and the tail of a spelt-out
        syllable do not push a word's characters apart.
        """
        own = torch.arange(self.row.shape[0], device=self.row.device)
        sounding = (self.ids[:, PINYIN] != SILENT) | (own == 0)
        spoken = where(sounding)
        rank = sounding.long().cumsum(0) - 1
        found = {}
        for hop in set(hops):
            if hop:
                before = take(spoken, (rank - sounding.long() + 1 - hop).clamp(min=0))
                after = take(spoken, (rank + hop) * (rank + hop < spoken.shape[0]))
                found[hop] = in_row(self.row, before, own, after)
            else:
                found[hop] = adjacent(self.row, own)
        return found


def in_row(row: Tensor, before: Tensor, own: Tensor, after: Tensor) -> Tensor:
    index = torch.stack([before, own, after], 1)
    return index * (take(row, index) == take(row, own)[:, None])


def adjacent(row: Tensor, own: Tensor, hop: int = 1) -> Tensor:
    return in_row(row, (own - hop).clamp(min=0), own, (own + hop) * (own + hop < row.shape[0]))


def per_row(counts: Tensor, lengths: Tensor) -> Tensor:
    """Each row's sum of whole numbers, which is exact in any batch."""
    totals, ends = counts.cumsum(0), lengths.cumsum(0)
    return take(totals, ends) - take(totals, ends - lengths)


def pack(ids: Tensor) -> Tokens:
    """From [rows, length, 3]."""
    real = ids[:, :, CHARACTER] != PAD
    row, column = real.nonzero().unbind(1)
    packed = take(ids.flatten(0, 1), row * ids.shape[1] + column).long()
    return Tokens(with_blank(packed), with_blank(row, -1), with_blank(column), real.long().sum(1))


def unpacking(lengths: Tensor, width: Tensor | int) -> Tensor:
    """The token at each place of the padded rows, [rows, width]; the blank where a row has ended."""
    columns = torch.arange(width, device=lengths.device)  # pyright: ignore[reportArgumentType, reportCallIssue]
    starts = lengths.cumsum(0) - lengths + 1
    return (starts[:, None] + columns) * (columns < lengths[:, None])
