"""Networks of kinds that no installed package has."""

import torch
from torch import nn
from torch.nn import functional


def conv_block(inputs, outputs, size=3, stride=1, activation=nn.ReLU):
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation())


class UNet(nn.Module):
    def __init__(self, widths=(32, 64, 128, 256, 512)):
        super().__init__()

        def twice(inputs, outputs):
            return nn.Sequential(conv_block(inputs, outputs), conv_block(outputs, outputs))

        self.down = nn.ModuleList(map(twice, (3, *widths), widths))
        narrowing = widths[-2::-1]
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in narrowing)
        self.merge = nn.ModuleList(twice(2 * width, width) for width in narrowing)
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x):
        levels = [self.down[0](x)]
        for block in self.down[1:]:
            levels.append(block(functional.max_pool2d(levels[-1], 2)))
        x = levels.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([levels.pop(), up(x)], 1))
        return self.head(x)


def silu_block(*sizes):
    return conv_block(*sizes, activation=nn.SiLU)


class CrossStage(nn.Module):
    """Half of the channels pass through bottlenecks, and every stage of them is kept."""

    def __init__(self, inputs, outputs, depth=1, residual=False):
        super().__init__()
        half, self.residual = outputs // 2, residual
        self.enter = silu_block(inputs, outputs, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(silu_block(half, half), silu_block(half, half)) for _ in range(depth)
        )
        self.leave = silu_block((2 + depth) * half, outputs, 1)

    def forward(self, x):
        parts = list(self.enter(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]) + parts[-1] if self.residual else block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class PoolingPyramid(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.enter, self.leave = silu_block(width, width // 2, 1), silu_block(2 * width, width, 1)

    def forward(self, x):
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.leave(torch.cat(parts, 1))


class DetectionHead(nn.Module):
    """A box and class scores for each cell. A side's distance is a distribution over bins."""

    BINS = 16

    def __init__(self, width, stride, classes):
        super().__init__()

        def branch(hidden, outputs):
            last = nn.Conv2d(hidden, outputs, 1)
            return nn.Sequential(silu_block(width, hidden), silu_block(hidden, hidden), last)

        self.sides, self.scores = branch(64, 4 * self.BINS), branch(classes, classes)
        self.stride = stride
        self.register_buffer("bins", torch.arange(float(self.BINS)).view(-1, 1))

    def forward(self, x):
        batch, _, height, width = x.shape
        odds = self.sides(x).reshape(batch, 4, self.BINS, height * width).softmax(2)
        before, after = (odds * self.bins).sum(2).chunk(2, 1)
        rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
        centres = torch.stack([columns, rows]).flatten(1).to(x.dtype) + 0.5
        boxes = torch.cat([centres + (after - before) / 2, before + after], 1) * self.stride
        return torch.cat([boxes, self.scores(x).flatten(2).sigmoid()], 1)


class Detector(nn.Module):
    """In the style of YOLO, at about the size of its smallest models."""

    def __init__(self, classes=80):
        super().__init__()

        def stage(width, depth):
            halve = silu_block(width // 2, width, 3, 2)
            return nn.Sequential(halve, CrossStage(width, width, depth, residual=True))

        self.fine = nn.Sequential(silu_block(3, 16, 3, 2), stage(32, 1), stage(64, 2))
        self.middle = stage(128, 2)
        self.coarse = nn.Sequential(stage(256, 1), PoolingPyramid(256))
        self.up = nn.ModuleList([CrossStage(384, 128), CrossStage(192, 64)])
        self.halve = nn.ModuleList(silu_block(width, width, 3, 2) for width in (64, 128))
        self.down = nn.ModuleList([CrossStage(192, 128), CrossStage(384, 256)])
        self.heads = nn.ModuleList(DetectionHead(w, w // 8, classes) for w in (64, 128, 256))

    def forward(self, x):
        fine = self.fine(x)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.up[0](torch.cat([functional.interpolate(coarse, scale_factor=2), middle], 1))
        fine = self.up[1](torch.cat([functional.interpolate(middle, scale_factor=2), fine], 1))
        middle = self.down[0](torch.cat([self.halve[0](fine), middle], 1))
        coarse = self.down[1](torch.cat([self.halve[1](middle), coarse], 1))
        levels = zip(self.heads, (fine, middle, coarse), strict=True)
        return torch.cat([head(level) for head, level in levels], 2)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def super_resolution(width=64, blocks=4):
    """In the style of SRResNet. It doubles each side."""

    def block():
        return Residual(
            conv_block(width, width, activation=lambda: nn.PReLU(width)),
            conv_block(width, width, activation=nn.Identity),
        )

    body = [block() for _ in range(blocks)] + [conv_block(width, width, activation=nn.Identity)]
    return nn.Sequential(
        nn.Conv2d(3, width, 9, padding=4),
        nn.PReLU(width),
        Residual(*body),
        nn.Conv2d(width, 4 * width, 3, padding=1),
        nn.PixelShuffle(2),
        nn.PReLU(width),
        nn.Conv2d(width, 3, 9, padding=4),
    )


class ReceptiveFields(nn.Module):
    """The mean of three stacks of dilated residual blocks, each with its own filter length."""

    def __init__(self, width):
        super().__init__()

        def layer(taps, dilation):
            padding = taps // 2 * dilation
            return nn.LeakyReLU(0.1), nn.Conv1d(width, width, taps, 1, padding, dilation)

        self.stacks = nn.ModuleList(
            nn.Sequential(*(Residual(*layer(taps, step), *layer(taps, 1)) for step in (1, 3, 5)))
            for taps in (3, 7, 11)
        )

    def forward(self, x):
        first, second, third = (stack(x) for stack in self.stacks)
        return (first + second + third) / 3


def vocoder(width=256):
    """In the style of HiFi-GAN. Each frame of 80 bands becomes 256 samples."""
    layers = [nn.Conv1d(80, width, 7, padding=3)]
    for stride in (8, 8, 2, 2):
        lengthen = nn.ConvTranspose1d(width, width // 2, 2 * stride, stride, stride // 2)
        width //= 2
        layers += [nn.LeakyReLU(0.1), lengthen, ReceptiveFields(width)]
    return nn.Sequential(*layers, nn.LeakyReLU(), nn.Conv1d(width, 1, 7, padding=3), nn.Tanh())
