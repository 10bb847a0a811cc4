"""Seeded random ONNX graphs, which use each operator that `ctrain import` knows on any axes and in any order."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

LARGEST = 1500  # values in a sample


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[int, ...]  # without the batch


class Graph:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.random.choice([11, 13, 18, 21])
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[TensorProto] = []
        self.values: list[Value] = []

    def constant(self, values: object, dtype: type = np.float32) -> str:
        self.tensors.append(numpy_helper.from_array(np.asarray(values, dtype), f"c{len(self.tensors)}"))
        return self.tensors[-1].name

    def integers(self, values: object) -> str:
        return self.constant(values, np.int64)

    def weights(self, *shape: int, fan: int = 1, around: float = 0) -> str:
        return self.constant(around + self.numbers.uniform(-1, 1, shape) * math.sqrt(3 / fan))

    def node(self, operation: str, inputs: Sequence[Value | str], shape: Sequence[int], **attributes: object) -> Value:
        value = Value(f"v{len(self.nodes)}", tuple(shape))
        names = [one.name if isinstance(one, Value) else one for one in inputs]
        self.nodes.append(helper.make_node(operation, names, [value.name], **attributes))
        return value

    def axis(self, x: Value) -> int:
        return self.random.randrange(len(x.shape))

    def spelt(self, x: Value, axis: int) -> int:
        return self.random.choice([axis + 1, axis - len(x.shape)])

    def some_of(self, x: Value) -> list[int]:
        """A shape that broadcasts to x's."""
        return [size if self.random.random() < 0.5 else 1 for size in x.shape]

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return self.node("Reshape", [x, self.integers([self.random.choice([0, -1]), *shape])], shape)

    def reduce(self, operation: str, x: Value, axes: list[int], keep: bool = True) -> Value:
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes]
        spelt = [self.spelt(x, axis) for axis in axes]
        if self.opset >= (13 if operation == "ReduceSum" else 18):
            return self.node(operation, [x, self.integers(spelt)], shape, keepdims=keep)
        return self.node(operation, [x], shape, axes=spelt, keepdims=keep)


def resized(shape: Sequence[int], axis: int, size: int) -> list[int]:
    return [*shape[:axis], size, *shape[axis + 1 :]]


def reshape(g: Graph, x: Value, rank: int = 0) -> Value:
    """Splits or joins neighbouring axes, or deals the values out anew."""
    shape = list(x.shape) if g.random.random() < 0.8 else [math.prod(x.shape)]
    for _ in range(g.random.randint(1, 2)) if not rank else range(abs(rank - len(shape))):
        axis = g.random.randrange(len(shape))
        if len(shape) > (rank or g.random.randint(1, 5)):
            axis = min(axis, len(shape) - 2)
            shape[axis : axis + 2] = [shape[axis] * shape[axis + 1]]
        else:
            first = g.random.choice([part for part in range(1, shape[axis] + 1) if shape[axis] % part == 0])
            shape[axis : axis + 1] = [first, shape[axis] // first]
    return g.reshape(x, shape)


def image(g: Graph, x: Value) -> Value:
    return x if len(x.shape) == 3 or (len(x.shape) == 2 and g.random.random() < 0.5) else reshape(g, x, 3)


def transpose(g: Graph, x: Value) -> Value:
    order = g.random.sample(range(len(x.shape)), len(x.shape))
    return g.node("Transpose", [x], [x.shape[axis] for axis in order], perm=[0, *(axis + 1 for axis in order)])


def take(g: Graph, x: Value, axis: int | None = None) -> Value:
    axis = g.axis(x) if axis is None else axis
    size, step = x.shape[axis], g.random.choice([1, 1, 1, 2, 3, -1])
    if g.random.random() < 0.2 or (step < 0 and size > 30):
        indices = [g.random.randrange(-size, size) for _ in range(g.random.randint(1, 3))]
        shape = resized(x.shape, axis, len(indices))
        return g.node("Gather", [x, g.integers(indices)], shape, axis=g.spelt(x, axis))
    start = g.random.randrange(size)
    end = g.random.choice([g.random.randint(start + 1, size), 2**63 - 1]) if step > 0 else -(2**63)
    arguments = [g.integers([number]) for number in (start, end, g.spelt(x, axis), step)]
    return g.node("Slice", [x, *arguments], resized(x.shape, axis, len(range(size)[start:end:step])))


def concat(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    parts = [x, function(g, take(g, x, axis)), partner(g, x)]
    g.random.shuffle(parts)
    shape = resized(x.shape, axis, sum(part.shape[axis] for part in parts))
    return g.node("Concat", parts, shape, axis=g.spelt(x, axis))


def pad(g: Graph, x: Value) -> Value:
    mode = g.random.choice(["constant", "constant", "reflect", "edge"])
    most = [min(size - 1, 2) if mode == "reflect" else 2 for size in x.shape]
    before, after = ([g.random.randint(0, limit) * (g.random.random() < 0.5) for limit in most] for _ in range(2))
    arguments = [g.integers([0, *before, 0, *after]), g.constant(g.random.choice([0, 0, 0.5]))]
    return g.node("Pad", [x, *arguments], [sum(sizes) for sizes in zip(x.shape, before, after, strict=True)], mode=mode)


def function(g: Graph, x: Value) -> Value:
    plain = ["Relu", "Tanh", "Sigmoid", "Abs", "Neg", "Selu", "HardSigmoid", "Identity"]
    plain += ["HardSwish", "Mish"] * (g.opset >= 18) + ["Gelu"] * (g.opset >= 21)
    kind = g.random.randrange(6)
    if kind == 0:
        return g.node(g.random.choice(["LeakyRelu", "Elu"]), [x], x.shape, alpha=g.random.choice([0.3, 1.5, -0.5]))
    if kind == 1:
        low, high = g.random.choice([-100, -0.5, 0, None]), g.random.choice([0.7, 6, 1e4, None])
        return g.node("Clip", [x, *("" if bound is None else g.constant(bound) for bound in (low, high))], x.shape)
    if kind == 2:
        return g.node(g.random.choice(["Sqrt", "Reciprocal"]), [positive(g, x)], x.shape)
    return g.node(g.random.choice(plain), [x], x.shape)


def positive(g: Graph, x: Value) -> Value:
    return g.node("Add", [g.node("Pow", [x, g.constant(2)], x.shape), g.constant(0.7)], x.shape)


def partner(g: Graph, x: Value) -> Value:
    """Another value of x's shape, perhaps from a layer of another."""
    others = [one for one in g.values if math.prod(one.shape) == math.prod(x.shape) and one != x]
    return g.reshape(g.random.choice(others), x.shape) if others else function(g, x)


def reduction(g: Graph, x: Value, keep: bool = False) -> Value:
    axes = g.random.sample(range(len(x.shape)), g.random.randint(1, len(x.shape)))
    operation = "Reduce" + g.random.choice(["Mean", "Mean", "Sum", "Max", "Min", "L2"])
    reduced = g.reduce(operation, x, axes, keep or len(axes) == len(x.shape) or g.random.random() < 0.5)
    return g.node("Div", [reduced, g.constant(math.prod(x.shape[axis] for axis in axes) ** 0.5)], reduced.shape)


def combine(g: Graph, x: Value) -> Value:
    operation, other = g.random.choice(["Add", "Sub", "Mul", "Div", "Max", "Min"]), partner(g, x)
    other = reduction(g, other, True) if g.random.random() < 0.6 else other
    x = reduction(g, x, True) if g.random.random() < 0.15 else x
    if g.random.random() < 0.2:
        wide = [max(sizes) for sizes in zip(x.shape, other.shape, strict=True)]
        other = g.node("Expand", [other, g.integers([1, *wide])], wide)
    pair = [x, positive(g, other)] if operation == "Div" else g.random.sample([x, other], 2)
    return g.node(operation, pair, [max(sizes) for sizes in zip(x.shape, other.shape, strict=True)])


def weigh(g: Graph, x: Value) -> Value:
    operation = g.random.choice(["Add", "Sub", "Mul", "Div", "PRelu"])
    constant = g.weights(*g.some_of(x)[g.random.randint(0, len(x.shape)) :], fan=12, around=1)
    pair: list[Value | str] = [x, constant]
    return g.node(operation, pair if operation in ("Div", "PRelu") else g.random.sample(pair, 2), x.shape)


def window(g: Graph, x: Value) -> Value:
    x = image(g, x)
    operation = g.random.choice(["Conv", "Conv", "MaxPool", "AveragePool"])
    sides = x.shape[1:]
    kernel, strides = [g.random.randint(1, min(side, 3)) for side in sides], [g.random.randint(1, 2) for _ in sides]
    pads = [g.random.randrange(size) for size in kernel * 2]
    spare = [side + pads[i] + pads[len(sides) + i] - kernel[i] for i, side in enumerate(sides)]
    attributes: dict[str, object] = {"kernel_shape": kernel, "strides": strides, "pads": pads}
    if g.random.random() < 0.25 and all(size >= stride for size, stride in zip(kernel, strides, strict=True)):
        attributes = {
            "kernel_shape": kernel,
            "strides": strides,
            "auto_pad": g.random.choice(["SAME_UPPER", "SAME_LOWER"]),
        }
        spare = [side - 1 for side in sides]
    out = [room // stride + 1 for room, stride in zip(spare, strides, strict=True)]
    if operation == "AveragePool":
        attributes["count_include_pad"] = g.random.randrange(2)
    if operation != "Conv":
        return g.node(operation, [x], [x.shape[0], *out], **attributes)
    groups = g.random.choice([count for count in (1, 1, 2, 3) if x.shape[0] % count == 0])
    filters, depth = groups * g.random.randint(1, 4), x.shape[0] // groups
    tensors = [g.weights(filters, depth, *kernel, fan=depth * math.prod(kernel)), g.weights(filters, fan=9)]
    return g.node("Conv", [x, *tensors[: g.random.randint(1, 2)]], [filters, *out], group=groups, **attributes)


def transposed(g: Graph, x: Value) -> Value:
    x = image(g, x)
    sides = x.shape[1:]
    kernel, strides, dilations = ([g.random.randint(1, most) for _ in sides] for most in (3, 3, 2))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    full = [(side - 1) * stride + span for side, stride, span in zip(sides, strides, spans, strict=True)]
    attributes: dict[str, object] = {"strides": strides, "dilations": dilations}
    form = g.random.randrange(4)
    if form == 0 and all(span >= stride for span, stride in zip(spans, strides, strict=True)):
        attributes["auto_pad"] = g.random.choice(["SAME_UPPER", "SAME_LOWER"])
        out = [side * stride for side, stride in zip(sides, strides, strict=True)]
    elif form == 1:
        attributes["output_shape"] = out = [
            g.random.randint(max(size - 3, side), size) for size, side in zip(full, sides, strict=True)
        ]
    else:
        before, after = ([g.random.randint(0, min(2, (size - 1) // 2)) for size in full] for _ in range(2))
        extra = [g.random.randrange(stride) for stride in strides]
        attributes |= {"pads": before + after, "output_padding": extra}
        out = [size + extra[i] - before[i] - after[i] for i, size in enumerate(full)]
    groups, depth = (
        g.random.choice([count for count in (1, 1, 2, 3) if x.shape[0] % count == 0]),
        g.random.randint(1, 2),
    )
    tensors = [g.weights(x.shape[0], depth, *kernel, fan=x.shape[0]), g.weights(groups * depth, fan=9)]
    inputs: list[Value | str] = [x, *tensors[: g.random.randint(1, 2)]]
    return g.node("ConvTranspose", inputs, [groups * depth, *out], group=groups, **attributes)


def resize(g: Graph, x: Value) -> Value:
    """By whole factors, where many modes agree; or to any size, in the three that ctrain has."""
    x = image(g, x)
    modes = [
        ("nearest", "asymmetric", "floor"),
        ("linear", "half_pixel", "floor"),
        ("linear", "align_corners", "floor"),
    ]
    if g.random.random() < 0.5:
        factors = [1, *(g.random.randint(1, 3) for _ in x.shape[1:])]
        shape = [side * factor for side, factor in zip(x.shape, factors, strict=True)]
        modes += [("nearest", "half_pixel", "round_prefer_ceil"), ("linear", "pytorch_half_pixel", "floor")]
        arguments = [g.constant([1, *factors])]
    else:
        shape = [x.shape[0], *(g.random.randint(1, 7) for _ in x.shape[1:])]
        batch = g.node("Gather", [g.node("Shape", [x], []), g.integers([0])], [])
        arguments = [g.constant([]), g.node("Concat", [batch, g.integers(shape)], [], axis=0).name]
    mode, origin, rounding = g.random.choice(modes)
    inputs: list[Value | str] = [x, g.constant([]), *arguments]
    return g.node("Resize", inputs, shape, mode=mode, coordinate_transformation_mode=origin, nearest_mode=rounding)


def dense(g: Graph, x: Value) -> Value:
    units, inputs = g.random.randint(2, 6), x.shape[-1]
    if len(x.shape) > 1 or g.random.random() < 0.5:
        return g.node("MatMul", [x, g.weights(inputs, units, fan=inputs)], [*x.shape[:-1], units])
    tensors = [g.weights(units, inputs, fan=inputs), g.weights(units)]
    return g.node(
        "Gemm", [x, *tensors], [units], transB=1, alpha=g.random.choice([1.0, 0.5]), beta=g.random.choice([1.0, 2.0])
    )


def norm(g: Graph, x: Value) -> Value:
    kind, channels, axis = g.random.randrange(5), x.shape[0], g.axis(x)
    affine = [g.weights(channels, fan=12, around=1), g.weights(channels, fan=12)]
    if kind == 0 and math.prod(x.shape[1:]) > 3:
        return g.node("InstanceNormalization", [x, *affine], x.shape, epsilon=0.1)
    if kind == 1 and g.opset >= 18 and math.prod(x.shape[axis:]) > 3:
        affine = [g.weights(*x.shape[axis:], fan=12, around=1), g.weights(*x.shape[axis:], fan=12)]
        return g.node("LayerNormalization", [x, *affine], x.shape, axis=g.spelt(x, axis), epsilon=0.1)
    if kind == 2 and math.prod(x.shape[axis:]) > 3:
        axes = list(range(axis, len(x.shape)))
        centred = g.node("Sub", [x, g.reduce("ReduceMean", x, axes)], x.shape)
        variance = g.reduce("ReduceMean", g.node("Mul", [centred, centred], x.shape), axes)
        deviation = g.node("Sqrt", [g.node("Add", [variance, g.constant(0.1)], variance.shape)], variance.shape)
        return g.node("Div", [centred, deviation], x.shape)
    if kind == 3:
        return g.node("Softmax", [x], x.shape, axis=g.spelt(x, axis))
    statistics = [g.weights(channels, fan=12), g.weights(channels, fan=12, around=1)]
    return g.node("BatchNormalization", [x, *affine, *statistics], x.shape, epsilon=1e-3)


STEPS: list[Callable[[Graph, Value], Value]] = [reshape, reshape, transpose, transpose, take, concat, pad, function]
STEPS += [reduction, combine, combine, weigh, window, window, transposed, resize, dense, norm]


def random_model(seed: int) -> tuple[onnx.ModelProto, tuple[int, ...]]:
    """Returns the model, and its input's C, H and W."""
    g = Graph(seed)
    shape = (g.random.choice([1, 3, 4, 6]), g.random.choice([4, 5, 6]), g.random.choice([4, 6, 7]))
    x = g.node("Conv", ["x", g.weights(6, shape[0], 1, 1, fan=shape[0])], [6, *shape[1:]])
    for _ in range(g.random.randint(3, 12)):
        g.values.append(x)
        result = g.random.choice(STEPS)(g, x)
        x = result if 4 <= math.prod(result.shape) <= LARGEST else x
    size = math.prod(x.shape)
    x = g.node("MatMul", [g.node("Flatten", [x], [size]), g.weights(size, 3, fan=size)], [3])
    batch = g.random.choice([1, 3, "n"])
    graph = helper.make_graph(
        g.nodes,
        "random",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, *shape])],
        [helper.make_tensor_value_info(x.name, TensorProto.FLOAT, [batch, 3])],
        g.tensors,
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", g.opset)]), shape
