"""LSTM layers for the paper's networks."""

import torch
from torch import Tensor, nn


def masked(values: Tensor, real: Tensor) -> Tensor:
    """[rows, length, width], zero at the padding."""
    return values * real[:, :, None].to(values.dtype)


class LSTM(nn.Module):
    """One layer, left to right. Its weights sit in linear layers, which Muon trains and a beam search can step."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.input, self.hidden = nn.Linear(inputs, 4 * width), nn.Linear(width, 4 * width)
        nn.init.ones_(self.hidden.bias[width : 2 * width])  # the forget gate starts open

    def forward(self, values: Tensor) -> Tensor:
        """[rows, length, inputs] -> [rows, length, width]."""
        zeros = values.new_zeros(1, values.shape[0], self.hidden.in_features)
        weights = [self.input.weight, self.hidden.weight, self.input.bias, self.hidden.bias]
        return torch.lstm(values, [zeros, zeros], weights, True, 1, 0.0, self.training, False, True)[0]


class BiLSTM(nn.Module):
    """The backward direction starts at each row's own end, so padding changes nothing."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = 2 * width
        self.forwards, self.backwards = LSTM(inputs, width), LSTM(inputs, width)

    def forward(self, values: Tensor, real: Tensor) -> Tensor:
        """[rows, length, inputs] -> [rows, length, 2 * width], zero where `real` is false."""
        places = torch.arange(real.shape[0] * real.shape[1], device=real.device).reshape(real.shape)
        mirrored = torch.where(real, 2 * places[:, :1] + real.long().sum(1, keepdim=True) - 1 - places, places)

        def mirror(rows: Tensor) -> Tensor:
            return rows.flatten(0, 1).index_select(0, mirrored.flatten()).reshape(rows.shape)

        return masked(torch.cat([self.forwards(values), mirror(self.backwards(mirror(values)))], 2), real)
