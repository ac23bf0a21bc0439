"""Dropout with a cheap mask. On a CPU, torch's RNG took up to a sixth of a training step."""

import numpy as np
import torch
from torch import Tensor, nn

_LEVEL_COUNT = 2**16
_MIN_VALUE_COUNT = 2**15  # for fewer, seeding a generator costs more than it saves


class Dropout(nn.Dropout):
    """`nn.Dropout` whose large CPU masks use 16 random bits per value, seeded by torch's RNG."""

    def forward(self, values: Tensor) -> Tensor:
        is_large = values.is_cpu and values.numel() > _MIN_VALUE_COUNT
        if not (self.training and is_large) or torch.compiler.is_compiling():
            return super().forward(values)
        generator = np.random.SFC64(int(torch.randint(2**62, ())))
        random_values = generator.random_raw(-(-values.numel() // 4)).view(np.uint16)[
            : values.numel()
        ]
        threshold = min(round(self.p * _LEVEL_COUNT), _LEVEL_COUNT - 1)
        mask = (random_values >= threshold) * np.float32(_LEVEL_COUNT / (_LEVEL_COUNT - threshold))
        return values * torch.from_numpy(mask).view(values.shape).to(values.dtype)
