"""A device that computes on the CPU, but is as strict as a GPU about where each tensor is.

Like Apple's GPUs, it has no float64. torch cannot forget a device, so only a process of its own may
import this.
"""

from functools import partial

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "second"
_setup_privateuseone_for_python_backend(NAME)
_DEVICE, _ATEN = torch.device(NAME, 0), torch.ops.aten
#: They take their indices from the CPU too.
_INDEXING = (_ATEN.index.Tensor, _ATEN.index_put_.default, _ATEN.index_put.default)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        if held.dtype == torch.float64:
            raise TypeError("this device has no float64")
        form = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        made = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=_DEVICE, **form)
        made.held = held
        return made

    def tolist(self):
        return self.held.tolist()

    def __deepcopy__(self, memo):
        copied = OnDevice(self.held.clone())
        return torch.nn.Parameter(copied, self.requires_grad) if getattr(self, "_is_param", False) else copied

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _computed(op, *args, **kwargs or {}) if types == (cls,) else NotImplemented


def _computed(op, *args, **kwargs):
    checked = (args[0], args[2:]) if op in _INDEXING else () if op is _ATEN.copy_.default else (args, kwargs)
    if any(torch.is_tensor(each) and each.is_cpu and each.ndim for each in tree_leaves(checked)):
        raise RuntimeError(f"{op} expected all tensors to be on the same device")
    stays = (kwargs.get("device") or _DEVICE).type == NAME
    kwargs |= {"device": "cpu"} if kwargs.get("device") else {}
    plain, named = tree_map_only(OnDevice, lambda each: each.held, (args, kwargs))
    result = op(*plain, **named)
    if args and torch.is_tensor(result) and result is plain[0] and op._schema.is_mutable:
        return args[0]
    return tree_map_only(torch.Tensor, OnDevice, result) if stays else result


# torch makes the device's other new tensors from these.
_KERNELS, _RANGES = torch.library.Library("aten", "IMPL"), _ATEN.arange
for _op in (
    _ATEN.empty.memory_format,
    _ATEN.empty_strided.default,
    _RANGES.default,
    _RANGES.start,
    _RANGES.start_step,
):
    _KERNELS.impl(_op, partial(_computed, _op), "PrivateUse1")
_KERNELS.impl("_copy_from", lambda source, to, *_: _computed(_ATEN.copy_.default, to, source), "PrivateUse1")
