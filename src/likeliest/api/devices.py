"""The choice between the CPU and a GPU. It imports no device code."""

from typing import Any


def is_cuda_tensor(container: Any) -> bool:
    """Test for a CUDA tensor, without the attribute lookup on which a data frame is slow."""
    return getattr(type(container), "is_cuda", None) is not None and container.is_cuda


def get_first_sequence(batch: Any) -> Any:
    """Return the first item of a non-empty list or tuple, and any other batch itself."""
    return batch[0] if isinstance(batch, list | tuple) and len(batch) > 0 else batch


def selects_gpu(device: Any, container: Any) -> bool:
    """Test whether the ``device`` argument or, if that is None, the input's location is a GPU."""
    return is_cuda_tensor(container) if device is None else str(device) != "cpu"
