"""The paper's g-CNN: LeNet-5's convolutions, then 1x1 filters and global average pooling."""

from torch import Tensor, nn

GLYPH_SIZE = 24


class GlyphCNN(nn.Module):
    def __init__(self, width: int, channels: tuple[int, ...] = (16, 32)) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for i, (before, after) in enumerate(zip((1, *channels), channels, strict=False)):
            layers += [nn.Conv2d(before, after, 5 if i < 2 else 3, padding=2 if i < 2 else 1)]
            layers += [nn.MaxPool2d(2), nn.BatchNorm2d(after), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Conv2d(channels[-1], width, 1))

    def forward(self, images: Tensor) -> Tensor:
        """uint8 [glyphs, 24, 24] -> [glyphs, width]."""
        pixels = (images[..., None] / 255).permute(0, 3, 1, 2)  # channels last, which the CPU kernels prefer
        return self.layers(pixels).float().mean((2, 3))
