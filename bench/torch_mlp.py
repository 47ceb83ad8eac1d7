"""A multilayer perceptron written plainly in PyTorch. Import it only if torch is installed."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn


def network(widths: Sequence[int], activation: type[nn.Module] = nn.Tanh) -> nn.Sequential:
    """Hidden layers under a linear output layer."""
    layers = [part for a, b in pairwise(widths) for part in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1])


def adam(
    model: nn.Module, loss: Any, x: Any, y: Any, epochs: int, batch_size: int, rate: float
) -> None:
    """Fused Adam on shuffled minibatches, its rate falling along half a cosine."""
    optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(batch_size):
            optimizer.zero_grad()
            loss(model(x[rows]), y[rows]).backward()
            optimizer.step()
        schedule.step()


def lbfgs(model: nn.Module, loss: Any, x: Any, y: Any, steps: int, history: int) -> None:
    """Full-batch L-BFGS with a strong Wolfe line search."""
    optimizer = torch.optim.LBFGS(
        model.parameters(), max_iter=steps, history_size=history, line_search_fn="strong_wolfe"
    )

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        value = loss(model(x), y)
        value.backward()
        return value

    optimizer.step(closure)


def regress(seed: int, x: Any, y: Any, train: Callable[..., None], *settings: Any) -> Any:
    """Train two tanh layers of 16, and return the function that predicts."""
    torch.set_num_threads(1)  # the fastest at this size
    torch.manual_seed(seed)
    model = network((x.shape[1], 16, 16, 1))
    train(model, nn.MSELoss(), torch.as_tensor(x), torch.as_tensor(y[:, None]), *settings)
    return lambda new: model(torch.as_tensor(new)).detach().numpy()[:, 0]


def classify(x: np.ndarray, y: np.ndarray, hidden: Sequence[int], *settings: Any) -> None:
    """Train sigmoid layers on ten classes by `adam`."""
    model = network((x.shape[1], *hidden, 10), nn.Sigmoid)
    adam(model, nn.CrossEntropyLoss(), torch.as_tensor(x), torch.as_tensor(y), *settings)
