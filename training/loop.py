"""The one optimisation loop that every network trains in: warm-up, decay, progress and resumption."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

CHECKPOINT_SECONDS = 120
TABLE_RATE = 4  # beside Muon, embeddings learn this much faster: each row is seen rarely


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def autocast() -> torch.autocast:
    """bf16 where the hardware has it; emulated, it is slower than fp32."""
    native = torch.cuda.is_available() or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device().type, torch.bfloat16, enabled=native)


def masked_bce(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy per row, over the targets that are not NaN."""
    losses = nn.functional.binary_cross_entropy_with_logits(logits.float(), targets.nan_to_num(), reduction="none")
    return (losses * ~targets.isnan()).sum() / len(targets)


class _Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised. torch's own always does that in bf16, six times slower where bf16 is emulated."""

    def __init__(self, matrices: list[nn.Parameter], rate: float, decay: float) -> None:
        super().__init__(matrices, {"lr": rate, "decay": decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.05)
            tall = weight.shape[0] > weight.shape[1]
            update = weight.grad.lerp(momentum, 0.95)
            update = (update.T if tall else update) / update.norm().clamp(min=1e-7)
            with autocast():
                for _ in range(5):  # Newton-Schulz steps, which bring every singular value near 1
                    gram = update @ update.T
                    update = update.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), update, beta=3.4445)
            weight.mul_(1 - group["lr"] * group["decay"])
            weight.sub_(update.T if tall else update, alpha=group["lr"] * 0.2 * max(weight.shape) ** 0.5)


def _optimisers(model: nn.Module, rate: float, decay: float, muon: bool) -> list[torch.optim.Optimizer]:
    parameters = [p for p in model.parameters() if p.requires_grad]
    if not muon:
        return [torch.optim.AdamW(parameters, rate, (0.9, 0.98), weight_decay=decay, fused=True)]
    layers = [layer.weight for layer in model.modules() if isinstance(layer, nn.Linear)]
    matrices = {p for p in layers if p.requires_grad and min(p.shape) >= 32}
    tables = {layer.weight for layer in model.modules() if isinstance(layer, nn.Embedding)}
    groups = [
        {"params": [p for p in parameters if p in tables], "lr": TABLE_RATE * rate},
        {"params": [p for p in parameters if p not in matrices and p not in tables]},
    ]
    return [
        torch.optim.AdamW(groups, rate, (0.9, 0.99), weight_decay=0, fused=True),
        _Muon([p for p in parameters if p in matrices], rate, decay),
    ]


def fit(
    model: nn.Module,
    loss_at: Callable[[int], Tensor],
    steps: int,
    learning_rate: float,
    checkpoint: Path,
    weight_decay: float = 0.01,
    muon: bool = False,
) -> None:
    """Minimise `loss_at(step)`. An interrupted run goes on from `checkpoint`; a finished one only loads it.

    `muon` trains the linear layers with Muon in place of Adam, which gets a small network further in the same time.
    """
    optimisers = _optimisers(model, learning_rate, weight_decay, muon)
    rates = [group["lr"] for optimiser in optimisers for group in optimiser.param_groups]
    start = 0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device(), weights_only=True)
        model.load_state_dict(state["model"])
        start = state["step"]
        for optimiser, saved_state in zip(optimisers, state["optimisers"], strict=False):
            optimiser.load_state_dict(saved_state)
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]

    model.train()
    saved, average = time.monotonic(), 0.0
    progress = tqdm(range(start, steps), desc=checkpoint.stem, initial=start, total=steps, mininterval=2)
    for step in progress:
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate * min((step + 1) / (0.05 * steps), 1, (steps - step) / (0.7 * steps))
        with autocast():
            loss = loss_at(step)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        for optimiser in optimisers:
            optimiser.step()
        model.zero_grad()
        average += (loss.item() - average) / min(step - start + 1, 100)
        progress.set_postfix(loss=f"{average:.4f}", refresh=False)
        done = step + 1 == steps
        if done or time.monotonic() - saved > CHECKPOINT_SECONDS:
            moments = [] if done else [optimiser.state_dict() for optimiser in optimisers]
            state = {"model": model.state_dict(), "step": step + 1, "optimisers": moments}
            checkpoint.parent.mkdir(parents=True, exist_ok=True)
            torch.save(state, partial := checkpoint.with_suffix(".partial"))
            partial.replace(checkpoint)
            saved = time.monotonic()
    model.eval()
