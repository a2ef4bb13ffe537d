"""The one optimisation loop that every network trains in: warm-up, decay, progress and resumption."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

CHECKPOINT_SECONDS = 120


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


def fit(
    model: nn.Module,
    loss_at: Callable[[int], Tensor],
    steps: int,
    learning_rate: float,
    checkpoint: Path,
    weight_decay: float = 0.01,
) -> None:
    """Minimise `loss_at(step)`. An interrupted run goes on from `checkpoint`; a finished one only loads it."""
    parameters = [p for p in model.parameters() if p.requires_grad]
    optimiser = torch.optim.AdamW(parameters, learning_rate, (0.9, 0.98), weight_decay=weight_decay, fused=True)
    start = 0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device(), weights_only=True)
        model.load_state_dict(state["model"])
        start = state["step"]
        if start < steps:
            optimiser.load_state_dict(state["optimiser"])

    model.train()
    saved, average = time.monotonic(), 0.0
    progress = tqdm(range(start, steps), desc=checkpoint.stem, initial=start, total=steps, mininterval=2)
    for step in progress:
        for group in optimiser.param_groups:
            group["lr"] = learning_rate * min((step + 1) / (0.05 * steps), 1, (steps - step) / (0.7 * steps))
        with autocast():
            loss = loss_at(step)
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        average += (loss.item() - average) / min(step - start + 1, 100)
        progress.set_postfix(loss=f"{average:.4f}", refresh=False)
        done = step + 1 == steps
        if done or time.monotonic() - saved > CHECKPOINT_SECONDS:
            state = {"model": model.state_dict(), "step": step + 1, "optimiser": {} if done else optimiser.state_dict()}
            checkpoint.parent.mkdir(parents=True, exist_ok=True)
            torch.save(state, partial := checkpoint.with_suffix(".partial"))
            partial.replace(checkpoint)
            saved = time.monotonic()
    model.eval()
