"""Small ONNX models for the tests of `ctrain import`: PyTorch's exports, other exporters' habits, and faulty files."""

import copy
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional as F

SHAPE = (3, 12, 12)
RATE = 0.05  # of the one step that test/cli/import.sh takes
READ_METADATA = ("name_scopes", "graph_signature", "folded_from")  # other entries quote source files


class Squeeze(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.reduce, self.expand = nn.Conv2d(8, 4, 1), nn.Conv2d(4, 8, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x * F.hardsigmoid(self.expand(F.silu(self.reduce(x.mean((2, 3), keepdim=True)))))


class Inverted(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_dw, self.norm = nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.LayerNorm(8, 1e-6)
        self.fc1, self.fc2, self.gamma = nn.Linear(8, 12), nn.Linear(12, 8), nn.Parameter(torch.ones(8))

    def forward(self, x: Tensor) -> Tensor:
        y = self.fc2(F.gelu(self.fc1(self.norm(self.conv_dw(x).permute(0, 2, 3, 1))))).permute(0, 3, 1, 2)
        return x + y * self.gamma.reshape(1, -1, 1, 1)


class Shuffled(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv, self.norm, self.act = nn.Conv2d(4, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.PReLU(4)
        self.gain = nn.Parameter(torch.ones(1))

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = x.chunk(2, 1)
        x = torch.cat([kept, self.act(self.norm(self.conv(changed))) * self.gain], 1)
        batch, _, height, width = x.shape
        return x.view(batch, 2, 4, height, width).transpose(1, 2).reshape(batch, 8, height, width)


class Modern(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.bn = nn.Conv2d(3, 8, 3, 2, bias=False), nn.BatchNorm2d(8, 1e-3, 0.25)
        self.blocks = nn.Sequential(Squeeze(), Inverted(), Shuffled())
        self.pool, self.head = nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False), nn.Linear(8, 4)

    def forward(self, x: Tensor) -> Tensor:
        x = self.blocks(F.hardswish(self.bn(self.stem(F.pad(x, (0, 1, 0, 1))))))
        return self.head(F.adaptive_avg_pool2d(F.relu6(self.pool(x)), 1).flatten(1))


class Standardised(nn.Conv2d):
    def __init__(self, inputs: int, gain: bool, bias: bool = True) -> None:
        super().__init__(inputs, 6, 3, bias=bias)
        self.gain = nn.Parameter(torch.ones(6, 1, 1, 1)) if gain else None

    def forward(self, x: Tensor) -> Tensor:
        gain = None if self.gain is None else (self.gain * 0.2).view(-1)
        weight = F.batch_norm(self.weight.reshape(1, 6, -1), None, None, gain, training=True, momentum=0, eps=1e-4)
        return F.conv2d(x, weight.reshape_as(self.weight), self.bias)


class Buffered(nn.Module):
    """Only an exporter's notes tell its parameters from its buffers."""

    def __init__(self) -> None:
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 6, 3), nn.Linear(6, 4)
        self.shift, self.offset, self.gain = (nn.Parameter(torch.ones(count)) for count in (3, 6, 1))
        self.blur, self.mask = nn.Buffer(torch.rand(6, 1, 3, 3) / 4), nn.Buffer(torch.rand(6, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        x = F.conv2d(self.conv(x + self.shift.view(1, 3, 1, 1)), self.blur, self.offset, groups=6) * self.mask
        return self.head((x.tanh() * self.gain).mean((2, 3)))


def seeded(model: nn.Module) -> nn.Module:
    """No two tensors are equal."""
    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.is_floating_point() and tensor.squeeze().dim() <= 1:
                tensor += 0.3 * torch.rand_like(tensor)
    return model.eval()


def export(model: nn.Module, path: Path, batch: int = 2, second_file: bool = False, **options: object) -> None:
    images = torch.zeros(batch, *SHAPE, dtype=next(model.parameters()).dtype)
    torch.onnx.export(model, (images,), path, input_names=["x"], external_data=False, verbose=False, **options)
    saved = onnx.load(path)
    graph = saved.graph
    for part in [graph, *graph.node, *graph.value_info, *graph.input, *graph.output, *graph.initializer]:
        kept = [entry for entry in part.metadata_props if entry.key.endswith(READ_METADATA)]
        del part.metadata_props[:]
        part.metadata_props.extend(kept)
    noted = [value for value in graph.value_info if value.metadata_props]
    del graph.value_info[:]
    graph.value_info.extend(noted)
    path.with_suffix(".data").unlink(missing_ok=True)
    onnx.save(saved, path, save_as_external_data=second_file, location=f"{path.stem}.data", size_threshold=100)


def after_a_step(model: nn.Module, images: NDArray[np.float32]) -> str:
    """Its outputs after plain SGD on these images, whose labels are 0, 1, 2."""
    model, batch = copy.deepcopy(model).double().train(), torch.tensor(images).double()
    F.cross_entropy(model(batch), torch.arange(len(batch))).backward()
    torch.optim.SGD(model.parameters(), RATE).step()
    return " ".join(f"{value:.7g}" for value in model.eval()(batch).flatten().tolist())


def write_exports(folder: Path, images: NDArray[np.float32]) -> None:
    torch.manual_seed(0)
    warnings.simplefilter("ignore")
    modern = seeded(Modern())
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 4)]
    standardised = seeded(nn.Sequential(Standardised(3, True), nn.ReLU(), Standardised(6, False), *head))
    whole = {"dynamo": False, "do_constant_folding": False, "training": torch.onnx.TrainingMode.PRESERVE}
    export(modern, folder / "script.onnx", **whole)
    export(modern, folder / "opset-11.onnx", 1, opset_version=11, **whole)
    export(modern, folder / "free-size.onnx", dynamic_axes={"x": {0: "n", 2: "h", 3: "w"}}, dynamo=False)
    export(modern, folder / "dynamo.onnx", second_file=True, dynamo=True)
    export(modern, folder / "unoptimised.onnx", dynamo=True, optimize=False)
    export(copy.deepcopy(modern).half(), folder / "half.onnx", opset_version=17, **whole)
    export(standardised, folder / "standardised.onnx", **whole)
    export(standardised, folder / "standardised-dynamo.onnx", dynamo=True, optimize=False)
    buffered = seeded(Buffered())
    export(buffered, folder / "buffers.onnx", dynamo=True)
    export(buffered, folder / "buffers-unoptimised.onnx", dynamo=True, optimize=False)
    # The exporter makes a bias of zeros from the shape of the standardised weights.
    unbiased = seeded(nn.Sequential(Standardised(3, False, bias=False), *copy.deepcopy(head)))
    export(unbiased, folder / "standardised-unbiased.onnx", dynamo=True, optimize=False)
    steps = dict.fromkeys(["script", "opset-11", "unoptimised"], modern)
    steps |= dict.fromkeys(["standardised", "standardised-dynamo"], standardised)
    steps |= dict.fromkeys(["buffers", "buffers-unoptimised"], buffered)
    steps["standardised-unbiased"] = unbiased
    (folder / "trained.txt").write_text("".join(f"{name} {after_a_step(one, images)}\n" for name, one in steps.items()))
    names = sorted(name for name in modern.state_dict() if not name.endswith("num_batches_tracked"))
    (folder / "names.txt").write_text("".join(f"{name}\n" for name in names))


def node(operation: str, inputs: str, output: str, **attributes: object) -> onnx.NodeProto:
    return helper.make_node(operation, inputs.split("|"), [output], **attributes)


def weights(name: str, *shape: int) -> TensorProto:
    values = np.random.default_rng([*shape, *name.encode()]).uniform(-0.5, 0.5, shape)
    return numpy_helper.from_array(values.astype(np.float32), name)


def listed(name: str, values: object, kind: int = TensorProto.FLOAT) -> TensorProto:
    """Stored as a list of numbers, not as raw bytes."""
    return helper.make_tensor(name, kind, np.shape(values), np.ravel(values).tolist())


def save(
    path: Path,
    nodes: Sequence[onnx.NodeProto],
    tensors: Sequence[TensorProto] = (),
    shape: Sequence[int | str] = ("n", *SHAPE),
    inputs: Sequence[str] = ("x",),
    opset: int = 13,
    output_shape: Sequence[int | str] | None = None,
) -> None:
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in inputs]
    output = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, output_shape)
    graph = helper.make_graph(nodes, "sample", ports, [output], tensors)
    path.write_bytes(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)]).SerializeToString()
    )


def write_habits(folder: Path) -> None:
    scope = "StatefulPartitionedCall/model/"
    nodes = [
        node("Mul", "x|half", "a"),
        node("Transpose", "a", "b", perm=[0, 3, 1, 2]),
        node("Conv", "b|k", "c", strides=[2, 2], auto_pad="SAME_UPPER", name=f"{scope}conv/Conv2D"),
        node("MaxPool", "c", "d", kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER", name=f"{scope}pool/Max"),
        node("Transpose", "d", "e", perm=[0, 2, 3, 1]),
        node("Add", "e|shift", "f"),
        node("Reshape", "f|flat", "g"),
        node("MatMul", "g|m", "h", name=f"{scope}dense/MatMul"),
        node("Softmax", "h", "y"),
    ]
    tensors = [listed("half", 0.5), weights("k", 4, 3, 3, 3), weights("shift", 4), weights("m", 36, 4)]
    save(
        folder / "channels-last.onnx", nodes, [*tensors, listed("flat", [-1, 36], TensorProto.INT64)], ("n", 12, 12, 3)
    )

    values = {"conv1_weights": (4, 3, 3, 3), "conv1_offset": (1, 4, 1, 1), "fc_0.w_0": (4, 4), "fc_0.b_0": (4,)}
    constants = {name: numpy_helper.to_array(weights(name, *shape)) for name, shape in values.items()}
    constants |= {str(number): np.array(number) for number in (0, 3, 6)}
    nodes = [helper.make_node("Constant", [], [name], value=listed("", value)) for name, value in constants.items()]
    nodes += [node("Conv", "x|conv1_weights", "a"), node("Add", "a|conv1_offset", "b"), node("Add", "b|3", "c")]
    nodes += [node("Clip", "c|0|6", "d"), node("Mul", "b|d", "e"), node("Div", "e|6", "f")]
    nodes += [node("HardSigmoid", "f", "g"), node("GlobalMaxPool", "g", "h"), node("Flatten", "h", "i")]
    nodes += [node("MatMul", "i|fc_0.w_0", "j"), node("Add", "j|fc_0.b_0", "k"), node("LogSoftmax", "k", "y")]
    save(folder / "constant-nodes.onnx", nodes, opset=11)

    names = ["a]\n[train]\nsteps = 0 ; $x, y", "train", "DATA", "objective", "é 名\u00a0", "x" * 300, "x" * 301]
    names += ["b", "b.relu", "optimizer.c", "__metadata__", "include"]
    nodes = [node("Identity", "x", "t0")]
    for i, name in enumerate(names):
        nodes += [node("Identity", "first", f"{name}.weight"), node("Conv", f"t{i}|{name}.weight|bias", f"u{i}")]
        nodes += [node("Relu", f"u{i}", f"v{i}"), node("Add", f"v{i}|t{i}", f"t{i + 1}", name=f"{name};")]
    nodes += [node("GlobalAveragePool", f"t{len(names)}", "y")]
    save(folder / "names.onnx", nodes, [weights("first", 3, 3, 1, 1), weights("bias", 3)])


def write_rare_forms(folder: Path) -> None:
    """A first pool that could pass for channels-last, rare attributes, and a free batch that a Reshape takes for 1."""
    nodes = [node("MaxPool", "x", "a", kernel_shape=[2, 2]), node("Conv", "a|k", "b", auto_pad="VALID")]
    nodes += [node("Mod", "signed|divisor", "rest", fmod=1), node("Add", "b|rest", "c")]
    nodes += [node("Cast", "signed", "flags", to=TensorProto.BOOL), node("Cast", "flags", "mask", to=TensorProto.FLOAT)]
    nodes += [node("Mul", "c|mask", "d"), node("Reshape", "d|flat", "y")]
    tensors = [weights("k", 3, 6, 2, 2), listed("signed", [[[-7.5]], [[0]], [[0.5]]]), listed("divisor", 2)]
    save(folder / "rare.onnx", nodes, [*tensors, listed("flat", [1, -1], TensorProto.INT64)], ("n", 6, 4, 3))


def write_faulty(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    conv, kernel = node("Conv", "x|k", "a"), weights("k", 4, 3, 3, 3)
    lacking = [node("Sin", "a", "b", name="first"), node("Sin", "b", "c", name="second"), node("Cos", "a", "unread")]
    lacking += [node("Floor", "c", "d", name="third"), node("Relu", "d", "y", name="fourth", domain="org.other")]
    save(folder / "lacking.onnx", [conv, *lacking], [kernel])
    save(folder / "erf.onnx", [conv, node("Erf", "a", "y", name="alone")], [kernel])
    save(folder / "two-inputs.onnx", [node("Add", "x|z", "y")], inputs=["x", "z"])
    save(folder / "circle.onnx", [node("Add", "x|y", "y")])
    save(folder / "mixing.onnx", [conv, node("Transpose", "a", "y", perm=[1, 0, 2, 3], name="swap")], [kernel])
    save(folder / "nan.onnx", [conv], [listed("k", np.full((4, 3, 1, 1), np.nan))])
    sizes = listed("sizes", [20000000, 3, 3, 3], TensorProto.INT64)
    save(folder / "bomb.onnx", [node("ConstantOfShape", "sizes", "z"), node("Add", "z|z", "k"), conv], [sizes])
    norm = [node("BatchNormalization", "w|ones|zeros|zeros|ones", "n"), node("Reshape", "n|sizes", "k"), conv]
    tensors = [weights("w", 1, 4, 27), listed("ones", [1] * 4), listed("zeros", [0] * 4)]
    save(folder / "other-statistics.onnx", norm, [*tensors, listed("sizes", [4, 3, 3, 3], TensorProto.INT64)])
    save(folder / "one-term.onnx", [node("Add", "x", "y")])
    save(folder / "no-window.onnx", [node("MaxPool", "x", "y")])
    save(folder / "padding.onnx", [node("Conv", "x|k", "y", auto_pad="SAME")], [kernel])
    save(folder / "attributes.onnx", [node("Relu", "x", "y", **{f"a{i}": i for i in range(300)})])
    branch = helper.make_graph([node("Relu", "x", "z")], "branch", [], [onnx.ValueInfoProto(name="z")])
    choice = node("If", "flag", "y", then_branch=branch, else_branch=branch)
    save(folder / "branch.onnx", [choice], [listed("flag", True, TensorProto.BOOL)])
    hollow = weights("k", 4, 3, 3, 3)
    hollow.dims[0] = 20000000
    save(folder / "hollow.onnx", [conv], [hollow])
    for name, location in ("above", "../secret"), ("absolute", "/proc/self/exe"):
        outside = TensorProto(
            name="k", dims=[4, 3, 1, 1], data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL
        )
        outside.external_data.add(key="location", value=location)
        save(folder / f"{name}.onnx", [conv], [outside])


def write_samples(folder: Path, images: NDArray[np.float32]) -> None:
    write_exports(folder, images)
    write_habits(folder)
    write_rare_forms(folder)
    write_faulty(folder / "faulty")
