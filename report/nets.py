"""A net's layers and what they make of a picture, read from its LiteRT file."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.cnn.lite import LiteModel
from geo.report.charts import strokes
from geo.report.page import Chart, Strip
from geo.report.pictures import picture, stretched
from geo.report.style import GREY, PALE

_KINDS = {
    "CONV_2D": "Conv",
    "FULLY_CONNECTED": "Dense",
    "MAX_POOL_2D": "Max pool",
    "AVERAGE_POOL_2D": "Mean pool",
    "CONCATENATION": "Concatenate",
}
_FILLS = {"Conv": "#cfe8f8", "Dense": "#fbe6b8"}


@dataclass(frozen=True)
class Layer:
    """`shape` is that of its output, the `tensor` of that number. `sources` are earlier layers."""

    kind: str
    shape: tuple[int, ...]
    tensor: int
    sources: tuple[int, ...] = ()
    window: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.kind} {_times(self.window)}".strip()


def read_layers(path: Path) -> list[Layer]:
    """The input and the layers that shape the net. Exporting folds the others in or drops them."""
    from ai_edge_litert import schema_py_generated as schema

    LiteModel(path)  # Says so if the file is damaged.
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph = model.subgraphs[0]
    kinds = {getattr(schema.BuiltinOperator, code): kind for code, kind in _KINDS.items()}

    def shape(tensor: int) -> tuple[int, ...]:
        return tuple(graph.tensors[tensor].shape[1:].tolist())

    start = int(graph.inputs[0])
    layers, origins = [Layer("Input", shape(start), start)], {start: {0}}
    for step in graph.operators:
        sources = {layer for tensor in step.inputs.tolist() for layer in origins.get(tensor, ())}
        kind = kinds.get(model.operatorCodes[step.opcodeIndex].builtinCode)
        if kind and sources:
            output, window = (
                int(step.outputs[0]),
                shape(step.inputs[1])[:2] if kind == "Conv" else (),
            )
            if kind.endswith("pool"):
                window = step.builtinOptions.filterHeight, step.builtinOptions.filterWidth
            layers.append(Layer(kind, shape(output), output, tuple(sorted(sources)), window))
            sources = {len(layers) - 1}
        origins |= dict.fromkeys(step.outputs.tolist(), sources)
    return layers


def net_diagram(title: str, path: Path) -> Chart:
    layers, depths = read_layers(path), list[int]()
    branches: list[tuple[int, ...]] = []
    rows = defaultdict(list)
    for number, layer in enumerate(layers):
        depths.append(max((depths[source] + 1 for source in layer.sources), default=0))
        branches.append((*(branches[layer.sources[0]] if layer.sources else ()), number))
        rows[depths[-1]].append(number)
    x = np.zeros(len(layers))
    for row in rows.values():
        row.sort(key=branches.__getitem__)
        above = [source for n in row for source in layers[n].sources]
        if len(set(above)) == len(above) == len(row):  # No branch starts or ends here.
            x[row] = x[above]
        else:
            x[row] = np.arange(len(row)) - (len(row) - 1) / 2
    # A line runs down its own column first, so that it passes through no other layer's box.
    links = [
        [(x[source], depths[source]), (x[source], depths[n] - 0.7), (x[n], depths[n] - 0.3)]
        for n, layer in enumerate(layers)
        for source in layer.sources
    ]
    boxes = [
        {
            "x": across,
            "y": depth,
            "text": f"<b>{layer.name}</b><br>{_times(layer.shape)}",
            "bgcolor": _FILLS.get(layer.kind, PALE),
            "width": 116,
            "font": {"size": 12},
            "showarrow": False,
        }
        for layer, across, depth in zip(layers, x.tolist(), depths, strict=True)
    ]
    columns = max(map(len, rows.values()))
    layout = {
        "annotations": boxes,
        "xaxis": {"visible": False, "range": [-columns / 2, columns / 2]},
        "yaxis": {"visible": False, "range": [len(rows) - 0.5, -0.5]},
        "hovermode": False,
    }
    return Chart(
        title,
        [strokes(links, line={"color": GREY, "width": 1.5})],
        layout,
        "Under each layer is its output: height × width × channels, or units. Normalisation, "
        "activations and dropout are not drawn.",
        wide=columns > 4,
        height_px=54 * len(rows) + 16,
        min_width_px=130 * columns,
    )


def read_activations(path: Path, inputs: NDArray[Any]) -> list[tuple[Layer, NDArray[np.float32]]]:
    """Each convolution with its output, (height, width, channels), for one input."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    layers = read_layers(path)
    interpreter = Interpreter(
        str(path),
        experimental_preserve_all_tensors=True,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(layers[0].tensor, inputs[None].astype(np.float32))
    interpreter.invoke()
    convolutions = (layer for layer in layers if layer.kind == "Conv")
    return [(layer, interpreter.get_tensor(layer.tensor)[0]) for layer in convolutions]


def activation_sheets(path: Path, inputs: NDArray[Any]) -> list[Strip]:
    """A sheet for each convolution, with a tile for each of its channels."""
    from skimage.util import montage

    sheets = []
    for number, (layer, values) in enumerate(read_activations(path, inputs), 1):
        height, width, channels = values.shape
        tiles = np.stack([stretched(tile) for tile in np.moveaxis(values, 2, 0)])
        columns = math.ceil(math.sqrt(2 * channels * height / width))
        grid = math.ceil(channels / columns), columns
        sheet = picture(montage(tiles, fill=255, grid_shape=grid, padding_width=1), exact=True)
        note = f"{channels} channels of {height}×{width}."
        sheets.append(Strip(f"{number}. {layer.name}", [sheet], 1, 1, note, wide=False))
    return sheets


def _times(sizes: tuple[int, ...]) -> str:
    return "×".join(map(str, sizes))
