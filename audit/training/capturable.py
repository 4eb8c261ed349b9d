"""Finds, in an eager run, what a CUDA graph would refuse or would silently freeze."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
_INDEXING = (aten.index, aten.index_put, aten.index_put_)


class NotCapturableError(Exception):
    pass


class RequireCapturable(TorchDispatchMode):
    def __init__(self, device_type: str) -> None:
        super().__init__()
        self._device_type = device_type

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        tags, operation = func.tags, func.overloadpacket
        reads = torch.Tag.data_dependent_output in tags or torch.Tag.dynamic_output_shape in tags
        if operation in _INDEXING:  # only a mask hides the shape, and filling one needs no shape
            masked = any(index is not None and index.dtype == torch.bool for index in args[1])
            reads = masked and (operation is aten.index or args[2].numel() > 1)
        copies = operation in (aten._to_copy, aten.copy_, aten.lift_fresh)
        if reads or copies or torch.Tag.nondeterministic_seeded in tags:
            places = {leaf.device.type for leaf in tree_leaves((args, result)) if isinstance(leaf, Tensor)}
            on_device = self._device_type in places
            if reads and on_device:
                raise NotCapturableError(f"the network reads values back from the GPU, in {func}")
            if copies and on_device and (len(places) > 1 or operation is aten.lift_fresh):
                raise NotCapturableError("the network copies tensors between the host and the GPU")
            if not (reads or copies or on_device):
                raise NotCapturableError(f"the network draws random numbers on the host, in {func}")
        return result
