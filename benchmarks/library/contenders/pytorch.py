"""torch, on the device of its inputs. SimCLR has our network, augmentations and schedule."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Call = Callable[[], Any]

BATCH_SIZE = 256
QUERIES_AT_ONCE = 8192


def pca(X: Any, k: int, **_: Any) -> Call:
    return lambda: torch.linalg.eigh(torch.cov(X.T))[1][:, -k:].T


def knn(X: Any, Q: Any, k: int, **_: Any) -> Call:
    def nearest(block: Any) -> Any:
        return torch.addmm((X * X).sum(1), block, X.T, alpha=-2).topk(k, largest=False).indices

    return lambda: torch.cat([nearest(block) for block in Q.split(QUERIES_AT_ONCE)])


def knn_graph(X: Any, k: int, **_: Any) -> Call:
    search = knn(X, X, k + 1)
    return lambda: search()[:, 1:]


def simclr(X: Any, Q: Any, k: int, setting: str, **_: Any) -> Call:
    side = math.isqrt(X.shape[1])
    images, queries = (A.float().reshape(-1, 1, side, side) for A in (X, Q))

    # The layers may compute in 16 bits, which NumPy has no products for. The rest stays float32.
    precision = torch.autocast(X.device.type, torch.bfloat16, enabled=setting == "bfloat16")

    def run(k: int, queries: Any) -> Any:
        torch.manual_seed(0)
        encoder, head = (network.to(X.device) for network in _networks(side))
        encoder.to(memory_format=torch.channels_last)
        adam = torch.optim.Adam([*encoder.parameters(), *head.parameters()], fused=True)
        partners = torch.arange(2 * BATCH_SIZE, device=X.device).roll(BATCH_SIZE)
        for step in range(k):
            start = step % (len(images) // BATCH_SIZE) * BATCH_SIZE
            if start == 0:
                order = torch.randperm(len(images), device=X.device)
            batch = images[order[start : start + BATCH_SIZE].repeat(2)]
            views = _augment(batch)
            with precision:
                Z = head(encoder(views))
            Z = functional.normalize(Z.float())
            logits = (Z @ Z.T / 0.2).fill_diagonal_(-math.inf)
            adam.param_groups[0]["lr"] = 0.008 * min((step + 1) / (0.05 * k), 1 - step / k)
            adam.zero_grad()
            functional.cross_entropy(logits, partners).backward()
            adam.step()
        with torch.no_grad(), precision:
            return torch.cat([encoder(block) for block in queries.split(1024)]).float()

    # There may be time for only one call, and it must not pay for Adam's imports.
    run(1, queries[:BATCH_SIZE])
    return lambda: run(k, queries)


def _networks(side: int) -> tuple[Any, Any]:
    layers: list[Any] = []
    for before, after in [(1, 16), (16, 32), (32, 64)]:
        stride = 2 if side > 4 else 1
        layers += [nn.Conv2d(before, after, 3, stride, padding=1), nn.ReLU(inplace=True)]
        side = math.ceil(side / stride)
    normalize = nn.BatchNorm1d(128, affine=False)
    head = nn.Sequential(nn.Linear(64 * side**2, 128), normalize, nn.ReLU(), nn.Linear(128, 64))
    for layer in [*layers, *head]:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
    return nn.Sequential(*layers, nn.Flatten()), head


def _augment(images: Any) -> Any:
    zoom, stretch, x, y, coin, gamma, gain = (
        2 * torch.rand(7, len(images), device=images.device) - 1
    )
    width, height = (0.9 + 0.1 * zoom) / 1.1**stretch, (0.9 + 0.1 * zoom) * 1.1**stretch
    x, y = x * ((1 - width).abs() + 0.08), y * ((1 - height).abs() + 0.08)
    window = torch.stack([width * coin.sign(), 0 * x, x, 0 * y, height, y], 1).reshape(-1, 2, 3)
    grid = functional.affine_grid(window, list(images.shape), align_corners=False)
    views = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    gamma, gain = gamma.view(-1, 1, 1, 1), gain.view(-1, 1, 1, 1)
    return (views ** (2**gamma) * (1 + gain / 2)).clamp(max=1)
