"""export_models.py NAME FOLDER: exports the model behind the workload bert, resnet50 or llm."""

import sys
from typing import Any

import fgpu
import torch
import torchvision
import transformers
from torch import nn


class DecoderLayer(nn.Module):
    """One token through a layer of a Llama of a billion parameters, whose cache is full."""

    WIDTH, HIDDEN, GROUPS, HEAD, CACHED = 2048, 8192, 8, 64, 1024

    def __init__(self) -> None:
        super().__init__()
        self.parts = [self.WIDTH, *2 * [self.GROUPS * self.HEAD]]
        self.attention_norm, self.hidden_norm = nn.RMSNorm(self.WIDTH), nn.RMSNorm(self.WIDTH)
        self.project = nn.Linear(self.WIDTH, sum(self.parts), bias=False)
        self.merge = nn.Linear(self.WIDTH, self.WIDTH, bias=False)
        self.up = nn.Linear(self.WIDTH, 2 * self.HIDDEN, bias=False)
        self.down = nn.Linear(self.HIDDEN, self.WIDTH, bias=False)
        for name in ("keys", "values"):
            self.register_buffer(name, torch.randn(self.GROUPS, self.CACHED, self.HEAD))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.project(self.attention_norm(x)).split(self.parts, -1)
        query, key, value = (it.reshape(self.GROUPS, -1, self.HEAD) for it in parts)
        query = query / self.HEAD**0.5
        scores = torch.cat([query @ self.keys.mT, (query * key).sum(-1, keepdim=True)], -1)
        cached, own = scores.softmax(-1).split([self.CACHED, 1], -1)
        x = x + self.merge((cached.contiguous() @ self.values + own * value).reshape(1, -1))
        gate, hidden = self.up(self.hidden_norm(x)).chunk(2, -1)
        return x + self.down(nn.functional.silu(gate) * hidden)


class Bert(transformers.BertModel):
    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return super().forward(tokens).last_hidden_state


def bert() -> tuple[Any, torch.Tensor]:
    return Bert(transformers.BertConfig()), torch.randint(30_000, (8, 128))


def resnet50() -> tuple[Any, torch.Tensor]:
    model, images = torchvision.models.resnet50(), torch.randn(8, 3, 224, 224).bfloat16()
    return model.to(memory_format=torch.channels_last), images.to(memory_format=torch.channels_last)


def llm() -> tuple[Any, torch.Tensor]:
    layers = nn.Sequential(*(DecoderLayer() for _ in range(8)))
    return layers, torch.randn(1, DecoderLayer.WIDTH).bfloat16()


MODELS = {it.__name__: it for it in (bert, resnet50, llm)}

if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in MODELS:
        sys.exit(__doc__)
    torch.manual_seed(0)
    model, example = MODELS[sys.argv[1]]()
    fgpu.export(model.eval().bfloat16(), example, sys.argv[2])
