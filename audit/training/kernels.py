"""Routes a few operations of any network to faster kernels that compute the same thing."""

from collections.abc import Sequence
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

    def __init__(self, weights: Sequence[Tensor] = (), precision: torch.dtype = torch.float32) -> None:
        """Convolutions' `weights` are cast to `precision` together. Autocast takes two kernels for each."""
        super().__init__()
        casts = _Cast.apply(precision, *weights) if weights and precision != torch.float32 else ()
        self._casts = dict(zip(map(id, weights), casts, strict=False))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = None
        if func is Tensor.mean:
            result = _mean(*args, **(kwargs or {}))
        elif func is F.conv2d and len(args) == 7 and isinstance(args[3], tuple) and args[0].ndim == 4:
            # That is how `nn.Conv2d` calls it.
            if self._casts and torch.is_autocast_enabled(args[0].device.type):
                args = [self._casts.get(id(argument), argument) for argument in args]
            result = _conv2d(*args)
        return func(*args, **(kwargs or {})) if result is None else result


def _mean(maps: Tensor, *axes: Any, **options: Any) -> Tensor | None:
    """The gradient of a mean over space fills a whole map, in the wrong layout. That of a sum is a view."""
    if maps.ndim != 4 or axes != ((2, 3),) or maps.dtype == torch.float16:  # whose sum would overflow
        return None
    return maps.sum((2, 3), **{"dtype": maps.dtype, **options}) / (maps.shape[2] * maps.shape[3])


def _conv2d(images: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor | None:
    stride, padding, dilation, groups = geometry
    if weight.shape[2:] == images.shape[2:] == (1, 1) and groups == 1 and padding == (0, 0):
        return F.linear(images.flatten(1), weight.flatten(1), bias).view(len(images), -1, 1, 1)
    if images.is_cpu and not _is_ordinary(images.shape[2:], weight.shape[2:], stride, padding):
        with torch.autocast("cpu", enabled=False):
            return F.conv2d(images.float(), weight.float(), None if bias is None else bias.float(), *geometry)
    depthwise = 1 < groups == len(weight) == images.shape[1] and dilation == (1, 1)
    if depthwise and images.is_cpu and ONEDNN_ON_X86 and isinstance(padding, tuple):
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
        output = _Depthwise.apply(images.to(dtype), weight.to(dtype), stride, padding)
        return output if bias is None else output + bias.to(dtype)[:, None, None]
    return None


def _is_ordinary(size: Sequence[int], kernel: Sequence[int], stride: Sequence[int], padding: Any) -> bool:
    """Elsewhere oneDNN's bfloat16 gradients cannot be trusted. For a map smaller than the stride they hold
    uninitialised memory, and with a long stride and padding they corrupt the heap."""
    if isinstance(padding, str):
        return True
    return all(
        length >= step and pad <= taps // 2 and (step <= 2 or (step == taps and not pad))
        for length, taps, step, pad in zip(size, kernel, stride, padding, strict=True)
    )


class _Cast(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, precision: torch.dtype, *weights: Tensor) -> tuple[Tensor, ...]:
        ctx.set_materialize_grads(False)
        return tuple(copies(weights, precision))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        wide = iter(copies([gradient for gradient in gradients if gradient is not None], torch.float32))
        return None, *(None if gradient is None else next(wide) for gradient in gradients)


def copies(tensors: Sequence[Tensor], dtype: torch.dtype | None = None) -> list[Tensor]:
    """On a GPU, in a few kernels instead of one each."""
    targets = [torch.empty_like(tensor, dtype=dtype) for tensor in tensors]
    if targets:
        torch._foreach_copy_(targets, list(tensors))
    return targets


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
