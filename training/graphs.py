"""Networks as ONNX graphs: in float for a GPU, or in int8 with fixed scales for a CPU.

Scales taken from each batch would make a comment's score depend on its batch-mates, so they are measured once, in
training. A layer's input is quantised before its neighbours are gathered, which moves a quarter of the bytes.
"""

import copy
import io
import warnings
from collections.abc import Iterable
from typing import Any, cast

import onnx
import torch
from torch import Tensor, nn

from ..models.networks.encoder import Dense
from ..models.repository import IDS, STEP_OUTPUTS, Step

OPSET, IR_VERSION = 17, 8  # what Triton's ONNX Runtime loads
# Without VNNI, x86 adds pairs of products in 16 bits. 7-bit weights cannot overflow that, so all CPUs agree.
WEIGHT_LIMIT = 63
Ranges = dict[str, tuple[float, float]]  # of each Dense layer's input


def folded(network: nn.Module) -> nn.Module:
    """A copy to serve: a network's `fold` turns what depends on the weights alone into plain layers."""
    network = copy.deepcopy(network).eval()
    with torch.no_grad():
        getattr(network, "fold", lambda: None)()
    return network.requires_grad_(False)


def measure_ranges(network: nn.Module, batches: Iterable[Tensor]) -> Ranges:
    network, seen = folded(network), {}
    for name, layer in network.named_modules():
        if isinstance(layer, Dense):
            seen[name] = []
            layer.register_forward_pre_hook(
                lambda _, args, kwargs, found=seen[name]: found.append(
                    (args[0].relu() if kwargs.get("rectify") else args[0]).aminmax()
                ),
                with_kwargs=True,
            )
    for ids in batches:
        network(ids)
    # The mean of each batch's extremes lets the rarest outliers clip, which leaves finer steps for the rest.
    means = {name: torch.tensor(found).mean(0).tolist() for name, found in seen.items()}
    return {name: (min(low, 0.0), max(high, 1e-3)) for name, (low, high) in means.items()}


class _Node(torch.autograd.Function):
    """One ONNX node. Tracing needs only the type and shape of its result, which `like` gives."""

    @staticmethod
    def forward(ctx: Any, name: str, like: Tensor, *inputs: Tensor) -> Tensor:
        return like.clone()

    @staticmethod
    def symbolic(graph: Any, name: str, like: Any, *inputs: Any) -> Any:
        result = graph.op(name, *inputs)
        return result.setType(like.type().with_sizes([None] * like.type().dim()))


def _node(name: str, like: Tensor, *inputs: Tensor) -> Tensor:
    return cast(Tensor, _Node.apply(name, like, *inputs))


class _Int8Dense(nn.Module):
    def __init__(self, layer: Dense, low: float, high: float) -> None:
        super().__init__()
        step = (high - low) / 255
        steps = layer.weight.abs().amax(1).clamp(min=1e-8) / WEIGHT_LIMIT
        self.weight = nn.Buffer((layer.weight / steps[:, None]).round().T.contiguous().to(torch.int8))
        self.weight_steps, self.weight_zero = nn.Buffer(steps), nn.Buffer(torch.tensor(0, dtype=torch.int8))
        self.step = nn.Buffer(torch.tensor(step))
        self.zero = nn.Buffer(torch.tensor(round(-low / step), dtype=torch.uint8))
        self.bias = nn.Buffer(layer.bias.data)

    def forward(self, input: Tensor, index: Tensor | None = None, rectify: bool = False) -> Tensor:
        # A rectified input's range starts at 0, so quantising rectifies it.
        small = _node("QuantizeLinear", input.to(torch.uint8), input, self.step, self.zero)
        small = small if index is None else small[index].flatten(1)
        weights = (self.weight, self.step, self.weight_steps, self.zero, self.weight_zero, self.bias)
        return _node("com.microsoft::MatMulIntegerToFloat", small[:, :1] * self.bias, small, *weights)


class _Int8Embedding(nn.Module):
    def __init__(self, layer: nn.Embedding) -> None:
        super().__init__()
        step = layer.weight.abs().max().clamp(min=1e-8) / 127
        self.weight, self.step = nn.Buffer((layer.weight / step).round().to(torch.int8)), nn.Buffer(step)

    def forward(self, ids: Tensor) -> Tensor:
        small = self.weight[ids]
        return _node("DequantizeLinear", small.float(), small, self.step)


def graph(network: nn.Module, step: Step, ranges: Ranges | None) -> bytes:
    """The serialised graph of a corrector or classifier; in float without `ranges`."""
    network = folded(network)
    for name, layer in list(network.named_modules()) if ranges is not None else ():
        if isinstance(layer, Dense):
            network.set_submodule(name, _Int8Dense(layer, *cast(Ranges, ranges)[name]))
        elif type(layer) is nn.Embedding and layer.num_embeddings > 1000:
            network.set_submodule(name, _Int8Embedding(layer))

    example = torch.arange(2, 2 + 3 * 7, dtype=torch.int32).reshape(3, 7, 1).repeat(1, 1, 3)
    example, outputs = getattr(network, "example", example), list(getattr(network, "outputs", STEP_OUTPUTS[step]))
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer is deprecated, but its successor cannot write opset 17
        results = network(example)
        torch.onnx.export(
            network,
            (example,),
            cast(Any, file := io.BytesIO()),
            input_names=[IDS],
            output_names=outputs,
            dynamic_axes={IDS: {0: "rows", 1: "length"}},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    model.ir_version = IR_VERSION
    del model.graph.value_info[:]
    # Triton checks its configuration against these shapes, and the tracer cannot tell which sizes are fixed.
    for output, result in zip(model.graph.output, results, strict=True):
        varies = result.dim() == 3 or output.name == "positions"
        shape = ["rows", *[f"{step}_length"] * varies, *result.shape[1 + varies :]]
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, output.type.tensor_type.elem_type, shape))
    return model.SerializeToString()
