"""One training loop for all our networks, and their export."""

import io
import warnings
from collections.abc import Callable

import onnx
import torch
from torch import nn

from whosevoice.features.front_ends import FrontEnd
from whosevoice.progress import Progress, ignore_progress

_WARM_UP_STEPS = 30
_COOL_DOWN_SHARE = 0.7


def optimise(
    module: nn.Module,
    loss: Callable[[float], torch.Tensor],
    n_steps: int,
    rate: float,
    weight_decay: float,
    head: nn.Parameter | None = None,
    progress: Progress = ignore_progress,
) -> None:
    """Lowers `loss`, which draws a batch and is told what share of the steps is done.

    Matrices take Muon's orthogonalised steps, which get further than Adam's in the time that a CPU allows.
    """
    torch.set_flush_denormal(True)
    module.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    matrices = [each for each in module.parameters() if each.ndim > 1 and min(_as_matrix(each).shape) >= 32]
    others = [each for each in module.parameters() if all(each is not matrix for matrix in matrices)]
    views = [_as_matrix(matrix.data) for matrix in matrices]
    optimisers = (
        torch.optim.AdamW(others + ([] if head is None else [head]), weight_decay=0.05, fused=True),
        torch.optim.Muon(views, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"),
    )
    for step in range(n_steps):
        done = step / n_steps
        module.zero_grad()
        optimisers[0].zero_grad()
        loss(done).backward()
        for view, matrix in zip(views, matrices, strict=True):
            view.grad = None if matrix.grad is None else _as_matrix(matrix.grad)
        for optimiser in optimisers:
            schedule = min((step + 1) / _WARM_UP_STEPS, 1, (1 - done) / _COOL_DOWN_SHARE + 0.005)
            optimiser.param_groups[0]["lr"] = rate * schedule
            optimiser.step()
        progress("Training", step + 1, n_steps)
    module.eval()


def _as_matrix(weights: torch.Tensor) -> torch.Tensor:
    """A view, since convolutions are stored with their channels last."""
    return (weights.permute(0, 2, 3, 1) if weights.ndim == 4 else weights).reshape(len(weights), -1)


def export(module: nn.Module, front_end: FrontEnd, output: str, vectors: torch.Tensor | None = None) -> bytes:
    """ONNX for frames of [n_batch, n_frames, n_features], or for the like of `vectors`. It names its front end."""
    axes = {0: "n_batch", 1: "n_frames"} if vectors is None else {0: "n_batch"}
    exported = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the newer exporter needs more packages, and writes paths into the file
        torch.onnx.export(
            module.eval(),
            (torch.zeros(2, 200, front_end.n_features) if vectors is None else vectors,),
            exported,  # type: ignore[arg-type]
            input_names=["frames"],
            output_names=[output],
            dynamic_axes={"frames": axes, output: {0: "n_outputs"}},
            opset_version=18,
            dynamo=False,
        )
    model = onnx.load_from_string(exported.getvalue())
    onnx.helper.set_model_props(model, {"front_end": front_end.name})
    return model.SerializeToString()
