"""Time a backbone in eager float32 PyTorch, as a peer for `geo bench speed`.

    python torch_peer.py WEIGHTS HEIGHT WIDTH THREADS [DEPTH]

WEIGHTS is a safetensors file, a folder that holds one, or a Hugging Face name. The net is cut where
`geo` cuts it, or at block (DINOv2) or stage (ResNet) DEPTH. Prints the median milliseconds per
image as JSON. The script runs under any interpreter with torch and safetensors, and does not import
`geo`. It makes the calls that transformers and timm make, without their module overhead.
"""

import json
import statistics
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

torch: Any = import_module("torch")  # Not a dependency of `geo`, so unknown to its type check.
F = torch.nn.functional

DINOV2_BLOCKS = 12
RESNET_STAGES = 3
WARM_UPS = 2
RUNS = 9


def read_weights(source: str) -> dict[str, Any]:
    path = Path(source)
    if path.is_dir():
        path = next(path.glob("*.safetensors"))
    elif not path.exists():
        path = import_module("huggingface_hub").hf_hub_download(source, "model.safetensors")
    tensors = import_module("safetensors.torch").load_file(path)
    return {name: tensor.float().clone() for name, tensor in tensors.items()}


def dinov2(weights: dict[str, Any], height: int, width: int, blocks: int) -> Any:
    table = weights["embeddings.position_embeddings"]
    side, channels = round((table.shape[1] - 1) ** 0.5), table.shape[2]
    grid = table[:, 1:].reshape(1, side, side, channels).permute(0, 3, 1, 2)
    grid = F.interpolate(grid, (height // 14, width // 14), mode="bicubic")
    positions = torch.cat([table[:, :1], grid.flatten(2).transpose(1, 2)], 1)

    def pair(name: str) -> tuple[Any, Any]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def norm(x: Any, name: str) -> Any:
        return F.layer_norm(x, (channels,), *pair(name), 1e-6)

    def heads(x: Any, name: str) -> Any:
        return F.linear(x, *pair(name)).unflatten(2, (-1, 64)).transpose(1, 2)

    def forward(image: Any) -> Any:
        x = F.conv2d(image, *pair("embeddings.patch_embeddings.projection"), stride=14)
        x = torch.cat([weights["embeddings.cls_token"], x.flatten(2).transpose(1, 2)], 1)
        x = x + positions
        for block in (f"encoder.layer.{index}" for index in range(blocks - 1)):
            y = norm(x, f"{block}.norm1")
            y = F.scaled_dot_product_attention(
                *(heads(y, f"{block}.attention.attention.{p}") for p in ("query", "key", "value"))
            )
            y = F.linear(y.transpose(1, 2).flatten(2), *pair(f"{block}.attention.output.dense"))
            x = x + y * weights[f"{block}.layer_scale1.lambda1"]
            y = F.gelu(F.linear(norm(x, f"{block}.norm2"), *pair(f"{block}.mlp.fc1")))
            y = F.linear(y, *pair(f"{block}.mlp.fc2"))
            x = x + y * weights[f"{block}.layer_scale2.lambda1"]
        last = f"encoder.layer.{blocks - 1}"
        return F.linear(norm(x, f"{last}.norm1"), *pair(f"{last}.attention.attention.value"))

    return forward


def resnet(weights: dict[str, Any], stages: int) -> Any:
    def conv(x: Any, name: str, norm: str, stride: int = 1) -> Any:
        kernel = weights[f"{name}.weight"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    def residual(x: Any, block: str, stride: int) -> Any:
        strides = (1, stride, 1) if f"{block}.conv3.weight" in weights else (stride, 1)
        y = x
        for step, step_stride in enumerate(strides, 1):
            y = F.relu_(y) if step > 1 else y
            y = conv(y, f"{block}.conv{step}", f"{block}.bn{step}", step_stride)
        if f"{block}.downsample.0.weight" in weights:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        return F.relu_(y.add_(x))

    def forward(image: Any) -> Any:
        x = F.max_pool2d(F.relu_(conv(image, "conv1", "bn1", 2)), 3, 2, 1)
        for stage in range(1, stages + 1):
            index = 0
            while f"layer{stage}.{index}.conv1.weight" in weights:
                x = residual(x, f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1)
                index += 1
        return x

    return forward


def main(source: str, height: int, width: int, threads: int, depth: int | None = None) -> None:
    torch.set_num_threads(threads)
    weights = read_weights(source)
    if "conv1.weight" in weights:
        forward = resnet(weights, depth or RESNET_STAGES)
    else:
        forward = dinov2(weights, height, width, depth or DINOV2_BLOCKS)
    image = torch.randn(1, 3, height, width)
    times_ms = []
    with torch.inference_mode():
        for _ in range(WARM_UPS + RUNS):
            start = time.perf_counter()
            forward(image)
            times_ms.append(1000 * (time.perf_counter() - start))
    print(json.dumps({"ms": statistics.median(times_ms[WARM_UPS:]), "version": torch.__version__}))


if __name__ == "__main__":
    if len(sys.argv) not in (5, 6):
        sys.exit(__doc__)
    main(sys.argv[1], *map(int, sys.argv[2:]))
