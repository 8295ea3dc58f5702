"""TensorRT's layers against PyTorch, with a fixed, a dynamic and an implicit batch."""

import ingot
import ingot.tensorrt as trt
import numpy as np
import pytest

from support.targets import assert_close, step_kinds
from support.tensorrt import Recorder, build, run

torch = pytest.importorskip("torch")
F = torch.nn.functional
SHAPE = (4, 6, 7)
BATCH = 3
CASES = {}


def case(function=None, *, implicit=True):
    """A case takes the network, its input and the same as a tensor, and returns both results."""
    if function is None:
        return lambda function: case(function, implicit=implicit)
    CASES[function.__name__] = function, implicit
    return function


def seeded(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape) + sum(shape)))


class Net:
    """Shapes and axes are given without the batch."""

    def __init__(self, network):
        self.network = network
        self.lead = 0 if network.has_implicit_batch_dimension else 1

    def add(self, kind, *arguments, **settings):
        arguments = [a.numpy() if isinstance(a, torch.Tensor) else a for a in arguments]
        layer = getattr(self.network, f"add_{kind}")(*arguments)
        for name, value in settings.items():
            setattr(layer, name, value)
        self.last = layer
        return layer.get_output(0)

    def constant(self, values):
        return self.add("constant", (1,) * self.lead + tuple(values.shape), values)

    def integers(self, *values):
        return self.add("constant", (len(values),), np.int64(values))

    def mask(self, *axes):
        return sum(1 << (axis + self.lead) for axis in axes)

    def slice(self, x, start, size, stride, **settings):
        axes = [axis + self.lead for axis in range(3)]
        return self.add("slice", x, start, size, stride, axes=axes, **settings)


@case
def convolution(net, x, t):
    w, b = seeded(6, 2, 3, 2), seeded(6)
    y = net.add(
        "convolution_nd",
        x,
        6,
        (3, 2),
        w,
        b,
        num_groups=2,
        stride_nd=(2, 1),
        dilation_nd=(1, 2),
        pre_padding=(1, 0),
        post_padding=(2, 1),
    )
    return y, F.conv2d(F.pad(t, (0, 1, 1, 2)), w, b, (2, 1), 0, (1, 2), 2)


@case
def convolution_rounding_up(net, x, t):
    w = seeded(2, 4, 3, 3)
    y = net.add(
        "convolution",
        x,
        2,
        (3, 3),
        w,
        stride=(2, 2),
        padding_mode=trt.PaddingMode.EXPLICIT_ROUND_UP,
    )
    return y, F.conv2d(F.pad(t, (0, 0, 0, 1)), w, stride=2)


@case
def convolution_with_more_leading_axes(net, x, t):
    w = seeded(2, 6, 3)
    y = net.add("convolution_nd", x, 2, (3,), w, padding_mode=trt.PaddingMode.SAME_UPPER)
    return y, F.conv1d(t.flatten(0, 1), w, padding=1).unflatten(0, (BATCH, 4))


@case
def deconvolution(net, x, t):
    w, b = seeded(4, 3, 3, 3), seeded(6)
    y = net.add(
        "deconvolution_nd",
        x,
        6,
        (3, 3),
        w,
        b,
        num_groups=2,
        stride_nd=(2, 2),
        pre_padding=(1, 0),
        post_padding=(0, -1),
    )
    return y, F.conv_transpose2d(t, w, b, 2, 0, (0, 1), 2)[:, :, 1:]


@case
def fully_connected(net, x, t):
    w, b = seeded(5, 168), seeded(5)
    return net.add("fully_connected", x, 5, w, b), F.linear(t.flatten(1), w, b)[..., None, None]


@case
def pooling(net, x, t):
    settings = {"stride_nd": (2, 2), "padding_nd": (1, 1)}
    add = lambda kind, **more: net.add("pooling_nd", x, kind, (3, 3), **settings, **more)  # noqa: E731
    parts = [
        add(trt.PoolingType.AVERAGE),
        add(trt.PoolingType.AVERAGE, average_count_excludes_padding=False),
        add(trt.PoolingType.MAX_AVERAGE_BLEND, blend_factor=0.25),
    ]
    mean = F.avg_pool2d(t, 3, 2, 1, count_include_pad=False)
    expected = [mean, F.avg_pool2d(t, 3, 2, 1), 0.75 * F.max_pool2d(t, 3, 2, 1) + 0.25 * mean]
    return net.add("concatenation", parts), torch.cat(expected, 1)


@case
def pooling_rounding_up(net, x, t):
    y = net.add(
        "pooling_nd",
        x,
        trt.PoolingType.MAX,
        (3, 3),
        stride_nd=(2, 2),
        padding_mode=trt.PaddingMode.EXPLICIT_ROUND_UP,
    )
    return y, F.max_pool2d(t, 3, 2, ceil_mode=True)


@case
def lrn(net, x, t):
    return net.add("lrn", x, 3, 0.5, 0.75, 2.0), F.local_response_norm(t, 3, 0.5, 0.75, 2.0)


@case
def padding_and_cropping(net, x, t):
    return net.add("padding_nd", x, (1, -2), (0, 3)), F.pad(t, (-2, 3, 1, 0))


@case
def resize_by_scales(net, x, t):
    y = net.add("resize", x, scales=[1] * net.lead + [1, 2, 1.5])
    return y, F.interpolate(t, (12, 10))


@case
def resize_with_aligned_corners(net, x, t):
    corners = trt.ResizeCoordinateTransformation.ALIGN_CORNERS
    y = net.add(
        "resize",
        x,
        shape=(9, 9),
        scales=[1] * net.lead + [1, 2, 2],
        resize_mode=trt.ResizeMode.LINEAR,
        coordinate_transformation=corners,
    )
    return y, F.interpolate(t, (12, 14), mode="bilinear", align_corners=True)


@case
def activations(net, x, t):
    kind = trt.ActivationType
    pairs = [
        (kind.RELU, {"alpha": 5.0}, t.relu()),
        (kind.LEAKY_RELU, {"alpha": 0.1}, F.leaky_relu(t, 0.1)),
        (kind.ELU, {}, F.elu(t)),
        (kind.SELU, {"alpha": 2.0, "beta": 0.5}, 0.5 * F.elu(t, 2.0)),
        (kind.SOFTSIGN, {}, F.softsign(t)),
        (kind.SOFTPLUS, {"alpha": 0.5, "beta": 2.0}, F.softplus(t, 2)),
        (kind.CLIP, {"alpha": 0.0, "beta": 0.6}, t.clamp(0, 0.6)),
        (kind.HARD_SIGMOID, {"alpha": 1 / 6, "beta": 0.5}, F.hardsigmoid(t)),
        (kind.SCALED_TANH, {"alpha": 2.0, "beta": 0.5}, 2 * (t / 2).tanh()),
        (kind.THRESHOLDED_RELU, {"alpha": 0.5}, F.threshold(t, 0.5, 0)),
        (kind.GELU_ERF, {}, F.gelu(t)),
        (kind.GELU_TANH, {}, F.gelu(t, approximate="tanh")),
    ]
    parts = [net.add("activation", x, chosen, **settings) for chosen, settings, _ in pairs]
    return net.add("concatenation", parts), torch.cat([y for _, _, y in pairs], 1)


@case
def unary(net, x, t):
    unit = net.add("activation", x, trt.ActivationType.SIGMOID)
    names = "exp log sqrt abs neg sin cos tan sinh cosh asin acos atan asinh atanh ceil floor erf"
    parts = [net.add("unary", unit, trt.UnaryOperation[name.upper()]) for name in names.split()]
    expected = [getattr(t.sigmoid(), name)() for name in names.split()]
    return net.add("concatenation", parts), torch.cat(expected, 1)


@case
def elementwise(net, x, t):
    c = seeded(4, 1, 1).abs() + 0.5
    ops = {
        "SUM": t + c,
        "PROD": t * c,
        "MAX": t.maximum(c),
        "MIN": t.minimum(c),
        "SUB": t - c,
        "DIV": t / c,
        "FLOOR_DIV": t // c,
    }
    parts = [net.add("elementwise", x, net.constant(c), trt.ElementWiseOperation[op]) for op in ops]
    return net.add("concatenation", parts), torch.cat(list(ops.values()), 1)


@case
def integers_divide_downwards(net, x, t):
    whole = net.add(
        "cast", net.add("scale", x, trt.ScaleMode.UNIFORM, None, np.float32([8])), trt.int32
    )
    divisor = net.constant(torch.tensor([[[3]]], dtype=torch.int32))
    return net.add("elementwise", whole, divisor, trt.ElementWiseOperation.FLOOR_DIV), (
        t * 8
    ).int() // 3


@case
def scale(net, x, t):
    a, b, each = seeded(4), seeded(4) + 1, seeded(*SHAPE)
    y = net.add("scale", x, trt.ScaleMode.CHANNEL, b, a, torch.full((4,), 2.0))
    y = net.add("scale", y, trt.ScaleMode.ELEMENTWISE, each.half())
    y = net.add("scale_nd", y, trt.ScaleMode.CHANNEL, None, seeded(7), None, net.lead + 2)
    return y, ((t * a.view(4, 1, 1) + b.view(4, 1, 1)) ** 2 + each.half()) * seeded(7)


@case
def parametric_relu(net, x, t):
    return net.add("parametric_relu", x, net.constant(seeded(4, 1, 1))), F.prelu(
        t, seeded(4, 1, 1).flatten()
    )


@case
def matrix_multiply(net, x, t):
    op, w, v = trt.MatrixOperation, seeded(1, 5, 7), seeded(1, 6)
    y = net.add("matrix_multiply", x, op.NONE, net.constant(w), op.TRANSPOSE)
    return net.add("matrix_multiply", y, op.TRANSPOSE, net.constant(v), op.VECTOR), (
        t @ w.mT
    ).mT @ v[0]


@case
def softmax_and_reduce(net, x, t):
    y = net.add("softmax", net.add("softmax", x), axes=net.mask(2))
    return net.add("reduce", y, trt.ReduceOperation.MAX, net.mask(0, 1), False), t.softmax(
        1
    ).softmax(3).amax((1, 2))


@case
def top_k(net, x, t):
    net.add("topk", x, trt.TopKOperation.MIN, 2, net.mask(1))
    return net.last.get_output(1), t.topk(2, 2, largest=False).indices.int()


@case
def shuffle(net, x, t):
    order = lambda *axes: [0] * net.lead + [axis + net.lead for axis in axes]  # noqa: E731
    y = net.add(
        "shuffle",
        x,
        first_transpose=order(1, 0, 2),
        reshape_dims=[0] * net.lead + [0, 2, -1],
        second_transpose=order(2, 0, 1),
    )
    return y, t.transpose(1, 2).reshape(BATCH, 6, 2, 14).permute(0, 3, 1, 2)


@case
def slice_forwards_backwards_and_still(net, x, t):
    y = net.slice(x, (1, 5, 2), (2, 6, 3), (2, -1, 0))
    return y, t[:, 1::2, :, 2:3].flip(2).expand(-1, -1, -1, 3)


@case
def slice_past_the_edges(net, x, t):
    modes = {"WRAP": "circular", "CLAMP": "replicate", "FILL": "constant", "REFLECT": "reflect"}
    parts = [
        net.slice(x, (0, -2, 1), (4, 9, 4), (1, 1, 2), mode=trt.SampleMode[mode]) for mode in modes
    ]
    expected = [F.pad(t, (0, 1, 2, 1), mode)[..., 1::2] for mode in modes.values()]
    return net.add("concatenation", parts), torch.cat(expected, 1)


@case
def gather_with_constant_indices(net, x, t):
    indices = torch.tensor([[4, 0], [1, 1]], dtype=torch.int32)
    return net.add("gather", x, net.add("constant", (2, 2), indices), net.lead + 1), t[
        :, :, indices.long()
    ]


@case
def gather_within_each_item(net, x, t):
    net.add(
        "topk",
        net.add("reduce", x, trt.ReduceOperation.SUM, net.mask(0, 2), False),
        trt.TopKOperation.MAX,
        2,
        net.mask(0),
    )
    y = net.add("gather", x, net.last.get_output(1), net.lead + 1, num_elementwise_dims=net.lead)
    best = t.sum((1, 3)).topk(2).indices
    return y, torch.stack([item[:, rows] for item, rows in zip(t, best, strict=True)])


@case(implicit=False)
def shapes_from_tensors(net, x, t):
    shape = net.add("shape", x)
    batch = net.add("gather", shape, net.integers(0), 0)
    size = net.add("concatenation", [batch, net.integers(2, 6, 7)])
    y = net.add("slice", x, (0, 1, 0, 0), (0, 0, 0, 0), (1, 1, 1, 1))
    net.last.set_input(2, size)
    y = net.add("shuffle", y)
    net.last.set_input(1, net.add("concatenation", [net.integers(-1), batch]))
    assert y.shape[0] in (84, -1)
    return y, t[:, 1:3].reshape(-1, BATCH)


@case(implicit=False)
def normalizations(net, x, t):
    def normalized(scale, bias, axes, **settings):
        return net.add(
            "normalization", x, net.constant(scale), net.constant(bias), net.mask(*axes), **settings
        )

    row, channel, group = seeded(1, 1, 7), seeded(4, 1, 1), seeded(2, 1, 1)
    parts = [
        normalized(row, row, [2]),
        normalized(channel, channel, [1, 2], epsilon=0.1),
        normalized(group, group, [1, 2], num_groups=2),
        normalized(channel, channel, [0]),
    ]
    each, shared = channel.flatten(), group.flatten().repeat_interleave(2)
    expected = [
        F.layer_norm(t, (7,), row[0, 0], row[0, 0]),
        F.instance_norm(t, weight=each, bias=each, eps=0.1),
        F.group_norm(t, 2, shared, shared),
        F.layer_norm(t.movedim(1, 3), (4,), each, each).movedim(3, 1),
    ]
    return net.add("concatenation", parts), torch.cat(expected, 1)


@case(implicit=False)
def select_and_fill(net, x, t):
    ramp = net.add("fill", (7,), trt.FillOperation.LINSPACE, alpha=-1.0, beta=0.25)
    ramp = net.add("unsqueeze", ramp, net.integers(0, 1, 2))
    is_greater = net.add("elementwise", x, ramp, trt.ElementWiseOperation.GREATER)
    return net.add("select", is_greater, x, ramp), t.maximum(torch.arange(7) / 4 - 1)


@case(implicit=False)
def einsum_and_squeeze(net, x, t):
    y = net.add("einsum", [x, net.constant(seeded(7))], "nchw,kw->nkhc")
    return net.add("squeeze", y, net.integers(1)), (t @ seeded(7)).mT


@case(implicit=False)
def scatter_and_one_hot(net, x, t):
    values = net.add("topk", x, trt.TopKOperation.MAX, 1, net.mask(2))
    best = net.last.get_output(1)
    y = net.add(
        "scatter",
        x,
        best,
        net.add("unary", values, trt.UnaryOperation.NEG),
        trt.ScatterMode.ELEMENT,
        axis=3,
    )
    hot = net.add(
        "one_hot",
        net.add("squeeze", best, net.integers(3)),
        net.add("constant", (2,), np.float32([0, 5])),
        net.add("constant", (), np.int32(7)),
        -1,
    )
    is_best = t == t.amax(3, keepdim=True)
    return net.add("elementwise", y, hot, trt.ElementWiseOperation.SUM), torch.where(
        is_best, 5 - t, t
    )


@case(implicit=False)
def grid_sample(net, x, t):
    y = net.add(
        "grid_sample",
        x,
        net.slice(x, (0, 0, 0), (4, 6, 2), (1, 1, 1)),
        sample_mode=trt.SampleMode.CLAMP,
    )
    return y, F.grid_sample(t, t[..., :2], padding_mode="border", align_corners=False)


@case(implicit=False)
def quantize_and_dequantize(net, x, t):
    steps = torch.tensor([0.25, 0.5, 0.125, 0.0078125])
    step = net.add("constant", (4,), steps)
    y = net.add("dequantize", net.add("quantize", x, step, axis=1), step, axis=1)
    return y, (t / steps.view(4, 1, 1)).round().clamp(-128, 127) * steps.view(4, 1, 1)


def forms():
    for name, (_, implicit) in CASES.items():
        for form in ["fixed", "dynamic", "implicit"][: 3 if implicit else 2]:
            yield name, form


@pytest.mark.parametrize(("name", "form"), forms())
def test_a_layer_gives_what_pytorch_does(name, form, monkeypatch):
    if form == "implicit":
        monkeypatch.setenv("INGOT_TENSORRT_API", "8")
    logger = Recorder()
    builder = trt.Builder(logger)
    builder.max_batch_size = BATCH + 1
    net = Net(builder.create_network())
    batch = {"fixed": (BATCH,), "dynamic": (-1,), "implicit": ()}[form]
    given = seeded(BATCH, *SHAPE)
    y, expected = CASES[name][0](net, net.network.add_input("x", trt.float32, batch + SHAPE), given)
    if form != "dynamic":
        assert y.shape == tuple(expected.shape)[1 - net.lead :]
    y.name = "y"
    net.network.mark_output(y)
    profile = [(n, *SHAPE) for n in (1, 2, BATCH + 1)] if form == "dynamic" else None
    engine = build(builder, net.network, profile)
    assert logger.errors == []
    assert_close(run(engine, given.numpy())["y"], expected.numpy(), 1e-4)


def test_layers_get_the_plan_that_their_onnx_model_gets(g):
    builder = trt.Builder(Recorder())
    net = Net(builder.create_network())
    w, scale, shift, head = seeded(16, 16, 3, 3), seeded(16), seeded(16), seeded(10, 16)
    x = net.network.add_input("x", trt.float32, (2, 16, 8, 8))
    y = net.add("convolution_nd", x, 16, (3, 3), w, padding_nd=(1, 1))
    y = net.add("scale", y, trt.ScaleMode.CHANNEL, shift, scale, torch.ones(16))
    y = net.add(
        "activation",
        net.add("elementwise", y, x, trt.ElementWiseOperation.SUM),
        trt.ActivationType.RELU,
    )
    y = net.add("pooling_nd", y, trt.PoolingType.AVERAGE, (8, 8))
    net.network.mark_output(net.add("fully_connected", y, 10, head))
    layered = ingot.load(bytes(build(builder, net.network).serialize()))

    x = g.input(2, 16, 8, 8)
    y = (
        g.Conv(x, w.numpy(), pads=[1] * 4) * scale.view(16, 1, 1).numpy()
        + shift.view(16, 1, 1).numpy()
    )
    y = g.Gemm(g.Flatten(g.GlobalAveragePool(g.Relu(y + x))), head.numpy(), transB=1)
    assert step_kinds(layered) == step_kinds(
        ingot.build(g.model(y).SerializeToString(), opt_level=0)
    )


def test_settings_read_back_and_wrong_ones_are_refused():
    logger = Recorder()
    net = Net(trt.Builder(logger).create_network())
    x = net.network.add_input("x", trt.float32, (1, *SHAPE))
    net.add(
        "convolution_nd", x, 2, (3, 3), seeded(2, 4, 3, 3), padding_mode=trt.PaddingMode.SAME_LOWER
    )
    layer = net.last
    assert (layer.stride_nd, layer.num_groups, layer.padding_mode) == (
        (1, 1),
        1,
        trt.PaddingMode.SAME_LOWER,
    )
    np.testing.assert_array_equal(layer.kernel, seeded(2, 4, 3, 3).flatten())
    assert net.network[0] is layer and layer.get_input(0) is x
    with pytest.raises(ingot.Error, match="strides is not offered"):
        layer.strides = (2, 2)
    with pytest.raises(ingot.Error, match="takes no input 5"):
        layer.set_input(5, x)
    assert net.slice(x, (0, 0, 5), (4, 6, 3), (1, 1, 1)).shape.nbDims == -1
    assert "leaves its input" in logger.errors[0]


def test_a_tensor_can_be_told_to_stay_on_the_device():
    x = trt.Builder(Recorder()).create_network(1).add_input("x", trt.float32, SHAPE)
    x.location = trt.TensorLocation.DEVICE
    assert x.location == trt.TensorLocation.DEVICE
    with pytest.raises(ingot.Error, match="'x' cannot be on the host"):
        x.location = trt.TensorLocation.HOST
