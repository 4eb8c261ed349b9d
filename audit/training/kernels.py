"""Routes a few operations of any network to faster kernels that compute the same thing."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

ONEDNN_ON_X86 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith(
    "AVX"
)


class FastKernels(TorchFunctionMode):
    """Encloses the forward pass of a training step."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        faster = _FASTER.get(func)
        result = faster(*args, **(kwargs or {})) if faster else None
        return func(*args, **(kwargs or {})) if result is None else result


def _mean(*args: Any, **kwargs: Any) -> Tensor | None:
    """The gradient of a mean over space fills a whole map, in the wrong layout. That of a sum is a view."""
    if len(args) != 2 or args[0].ndim != 4 or args[1] != (2, 3):
        return None
    return args[0].sum((2, 3), **kwargs) / (args[0].shape[2] * args[0].shape[3])


def _conv2d(*args: Any, **kwargs: Any) -> Tensor | None:
    if len(args) != 7 or not (
        ONEDNN_ON_X86 and args[0].is_cpu and args[0].ndim == 4
    ):  # as `nn.Conv2d` calls it
        return None
    images, weight, bias, stride, padding, dilation, groups = args
    if weight.shape[2:] == images.shape[2:] == (1, 1) and groups == 1 and padding == (0, 0):
        return F.linear(images.flatten(1), weight.flatten(1), bias)[:, :, None, None]
    if 1 < groups == len(weight) == images.shape[1] and dilation == (1, 1) and isinstance(padding, tuple):
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
        output = _Depthwise.apply(images.to(dtype), weight.to(dtype), stride, padding)
        return output if bias is None else output + bias.to(dtype)[:, None, None]
    return None


class _Depthwise(torch.autograd.Function):
    """oneDNN lacks fast kernels for two of a depthwise convolution's gradients, and takes 5 to 100 times
    as long for them as for the convolution itself."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, stride: Any, padding: Any) -> Tensor:
        ctx.save_for_backward(images, weight)
        ctx.geometry = stride, padding
        return F.conv2d(images, weight, None, stride, padding, 1, len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        images, weight = ctx.saved_tensors
        stride, padding = ctx.geometry
        count, channels, height, width = images.shape

        def standard(which: int, gradient: Tensor, stride: tuple[int, int]) -> Tensor:
            geometry, mask = (
                (stride, padding, (1, 1), False, (0, 0), channels),
                [which == 0, which == 1, False],
            )
            return torch.ops.aten.convolution_backward(gradient, images, weight, None, *geometry, mask)[which]

        if stride == (1, 1) or images.dtype == torch.float32:
            for_images = standard(0, gradient, stride)
        else:  # The outputs that a stride skips have a gradient of zero.
            sides = [
                images.shape[axis + 2] + 2 * padding[axis] - weight.shape[axis + 2] + 1 for axis in (0, 1)
            ]
            spread = gradient.new_zeros(count, *sides, channels).permute(0, 3, 1, 2)
            spread[:, :, :: stride[0], :: stride[1]] = gradient
            for_images = standard(0, spread, (1, 1))

        if max(weight.shape[2:]) <= 3:
            return for_images, standard(1, gradient, stride), None, None
        # The weight's gradient is itself a depthwise convolution, of each image's map with its gradient.
        maps = images.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
        kernels = gradient.reshape(count * channels, 1, *gradient.shape[2:])
        each = torch.mkldnn_convolution(maps, kernels, None, padding, (1, 1), stride, count * channels)
        for_weight = each[0, :, : weight.shape[2], : weight.shape[3]].unflatten(0, (count, channels)).sum(0)
        return for_images, for_weight[:, None], None, None


_FASTER: dict[Any, Any] = {Tensor.mean: _mean, F.conv2d: _conv2d}
