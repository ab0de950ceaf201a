"""Selection of a device, and its memory."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.errors import DeviceError
from likeliest.optional import import_optional

torch = import_optional("torch", "decoding on a GPU", "torch triton")
triton = import_optional("triton", "decoding on a GPU", "torch triton")
tl = triton.language

IS_INTERPRETED: bool = triton.knobs.runtime.interpret
# The workspace of one group of sequences, or of one block of a long sequence.
MAX_WORKSPACE_BYTES = 2**32
# A smaller workspace is allocated without asking the driver, which takes longer than a small batch.
_UNCHECKED_BYTES = 2**27

type Tensor = Any


def resolve_device(requested: Any, observations: Any) -> Any:
    """Return the ``torch.device`` that the ``device`` argument and the observations imply.

    Under Triton's interpreter, host memory stands for the device's.
    """
    resident_device = observations.device if getattr(observations, "is_cuda", False) else None
    try:
        device = torch.device(resident_device if requested is None else requested)
    except RuntimeError, TypeError:
        device = None
    if device is None or device.type != "cuda":
        raise DeviceError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {requested!r}")
    if IS_INTERPRETED:
        return torch.device("cpu")
    if resident_device is not None:
        if device.index not in {None, resident_device.index}:
            raise DeviceError(f"device is {device}, but the observations are on {resident_device}")
        return resident_device
    device_count = torch.cuda.device_count()
    if (device.index or 0) >= device_count:
        raise DeviceError(f"device is {requested!r}, but PyTorch finds {device_count} CUDA devices")
    return torch.device(
        "cuda", torch.cuda.current_device() if device.index is None else device.index
    )


@contextlib.contextmanager
def use_device(device: Any) -> Iterator[None]:
    """Make a device current, and report its running out of memory as a ``DeviceError``."""
    try:
        with contextlib.nullcontext() if IS_INTERPRETED else torch.cuda.device(device):
            yield
    except torch.OutOfMemoryError:
        free_bytes, total_bytes = torch.cuda.mem_get_info(device)
        raise DeviceError(
            f"{device} is out of memory ({free_bytes / 2**30:.1f} of {total_bytes / 2**30:.1f} GiB "
            "are free); free some, pass fewer sequences in a call, or use device='cpu'"
        ) from None


def get_workspace_limit(device: Any, required_bytes: float) -> int:
    """Return the bytes that a workspace may take: at most half of the device's free memory."""
    if IS_INTERPRETED or required_bytes <= _UNCHECKED_BYTES:
        return min(MAX_WORKSPACE_BYTES, _UNCHECKED_BYTES)
    cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free_bytes: int = torch.cuda.mem_get_info(device)[0] + cached_bytes
    return min(MAX_WORKSPACE_BYTES, free_bytes // 2)


def copy_to_device(array: NDArray[Any] | Tensor, device: Any) -> Tensor:
    """Return a contiguous tensor on the device, which is ``array`` itself if it already is one."""
    if isinstance(array, np.ndarray):
        # PyTorch warns of read-only arrays, although nothing is written to them.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            array = torch.from_numpy(np.ascontiguousarray(array))
    return array.to(device).contiguous()


def copy_to_host(tensor: Tensor) -> NDArray[Any]:
    """Copy a tensor to a NumPy array, widening the float types that NumPy lacks."""
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    return tensor.detach().cpu().numpy()
