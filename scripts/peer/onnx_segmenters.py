"""Small segmenters for the tests of `ctrain import`. Each file is made for one size, and its outputs are of another."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from onnx import TensorProto
from onnx_samples import SHAPE, export, listed, node, save, seeded, weights
from torch import Tensor, nn
from torch.nn import functional as F

OTHER_SHAPE = "3x8x4"  # also in test/cli/import_segmenters.sh


class Segmenter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.down, self.context = nn.Conv2d(3, 4, 3, 2, 1), nn.Conv2d(4, 8, 3, padding=1), nn.Conv2d(8, 2, 1)
        self.up, self.bn = nn.ConvTranspose2d(8, 4, 3, 2, 1, 1, groups=2, bias=False), nn.BatchNorm2d(4)
        self.norm, self.head = nn.GroupNorm(2, 20), nn.Conv2d(20, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.stem(x).relu()
        deep = self.down(F.max_pool2d(skip, 2))
        up = self.bn(self.up(deep)).relu()
        rows, columns = skip.size(2) - up.size(2), skip.size(3) - up.size(3)
        context = self.context(F.adaptive_avg_pool2d(deep, 1))
        nearest = F.interpolate(deep, scale_factor=2)
        parts = [
            F.pad(up, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2]),
            torch.stack([nearest, F.interpolate(deep, scale_factor=2, mode="bilinear", align_corners=True)]).sum(0),
            F.interpolate(context, skip.shape[2:], mode="bilinear"),
            F.pixel_shuffle(deep, 2),
            skip,
        ]
        scores: Tensor = F.interpolate(self.head(self.norm(torch.cat(parts, 1))), x.shape[2:], mode="bilinear")
        return scores


def integers(name: str, *values: int) -> TensorProto:
    return listed(name, values, TensorProto.INT64)


def write_keras(path: Path, height: int, width: int) -> None:
    """Channels last, rows repeated by a Tile, TensorFlow's nearest pixels and padding, and a mean spread by Expand."""
    nodes = [
        node("Transpose", "x", "a", perm=[0, 3, 1, 2]),
        node("Conv", "a|k", "b", strides=[4, 4]),
        node("ConvTranspose", "b|t", "c", strides=[2, 2], auto_pad="SAME_UPPER"),
        node("Transpose", "c", "d", perm=[0, 2, 3, 1]),
        node("Unsqueeze", "d", "e", axes=[2]),
        node("Tile", "e|twice", "f"),
        node("Reshape", "f|taller", "g"),
        node(
            "Resize", "g|none|wider", "h", coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor"
        ),
        node("ReduceMean", "h", "i", axes=[1, 2]),
        node("Expand", "i|whole", "j"),
        node("Concat", "h|j", "l", axis=3),
        node("MatMul", "l|m", "n"),
        node("Softmax", "n", "y", axis=3),
    ]
    tensors = [weights("k", 4, 3, 4, 4), weights("t", 4, 3, 3, 3), weights("m", 6, 2), listed("wider", [1, 1, 2, 1])]
    tensors += [integers("twice", 1, 1, 2, 1, 1), integers("whole", 1, height, width, 3)]
    tensors += [integers("taller", -1, height, width // 2, 3), listed("none", [])]
    save(path, nodes, tensors, ("n", height, width, 3), opset=11, output_shape=("n", height, width, 2))


def write_early(path: Path, height: int, width: int) -> None:
    """Upsample, a size from `output_shape`, and one channel that ends in a sigmoid."""
    nodes = [
        node("Conv", "x|k", "a", strides=[4, 4]),
        node("Upsample", "a", "b", scales=[1.0, 1.0, 2.0, 2.0]),
        node("ConvTranspose", "b|t|bias", "c", strides=[2, 2], dilations=[1, 2], output_shape=[height, width]),
        node("Sigmoid", "c", "y"),
    ]
    tensors = [weights("k", 4, 3, 4, 4), weights("t", 4, 1, 3, 3), weights("bias", 1)]
    save(path, nodes, tensors, (1, 3, height, width), opset=7, output_shape=(1, 1, height, width))


def runtime_outputs(
    write: Callable[[Path, int, int], None], path: Path, images: NDArray[np.float32]
) -> NDArray[np.float32]:
    write(path, *images.shape[2:])
    session = onnxruntime.InferenceSession(path)
    write(path, *SHAPE[1:])
    order = (0, 2, 3, 1) if write is write_keras else (0, 1, 2, 3)
    outputs = [session.run(None, {"x": image[None].transpose(order)})[0] for image in images]
    return np.concatenate(outputs).transpose(np.argsort(order))


def write_refused(folder: Path) -> None:
    scales = listed("scales", [1, 1, 2, 2])
    mode = "coordinate_transformation_mode"
    save(folder / "cubic.onnx", [node("Resize", "x||scales", "y", mode="cubic", name="up")], [scales])
    save(
        folder / "asymmetric.onnx", [node("Resize", "x||scales", "y", mode="linear", **{mode: "asymmetric"})], [scales]
    )
    save(folder / "early-linear.onnx", [node("Upsample", "x|scales", "y", mode="linear")], [scales], opset=9)
    save(folder / "rounding.onnx", [node("Resize", "x|||sizes", "y")], [integers("sizes", 1, 3, 17, 17)])
    save(folder / "channels.onnx", [node("Resize", "x||scales", "y")], [listed("scales", [1, 2, 2, 2])])
    shrink = node("Resize", "x||scales", "y", mode="linear", antialias=1)
    save(folder / "antialias.onnx", [shrink], [listed("scales", [1, 1, 0.5, 0.5])], opset=18)


def write_segmenters(folder: Path, images: NDArray[np.float32]) -> None:
    """`images` are of OTHER_SHAPE."""
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    model = seeded(Segmenter())
    export(
        model,
        folder / "script.onnx",
        dynamo=False,
        do_constant_folding=False,
        training=torch.onnx.TrainingMode.PRESERVE,
    )
    export(model, folder / "dynamo.onnx", dynamo=True)
    export(model, folder / "free-size.onnx", dynamo=False, dynamic_axes={"x": {0: "n", 2: "h", 3: "w"}})
    outputs = {
        "pytorch": model(torch.tensor(images)).detach().numpy(),
        "keras": runtime_outputs(write_keras, folder / "keras.onnx", images),
        "early": runtime_outputs(write_early, folder / "early.onnx", images),
    }
    lines = [" ".join([name, *(f"{value:.6g}" for value in values.flat)]) + "\n" for name, values in outputs.items()]
    (folder / "outputs.txt").write_text("".join(lines))
    write_refused(folder)
