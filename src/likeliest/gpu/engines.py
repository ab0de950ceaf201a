"""The choice of an engine for a model."""

from likeliest.gpu import large, small
from likeliest.gpu.engine import DeviceChain, Engine
from likeliest.gpu.self_test import verify_kernels
from likeliest.gpu.steps import ScoreInputs

# An engine rounds its number of spans up, to as many as this for a single one.
MAX_ROW_PADDING = 4
_PATH_BYTES = 4


def make_engine(
    chain: DeviceChain, inputs: ScoreInputs, span_count: int, max_length: int
) -> Engine:
    """Allocate the workspace for ``span_count`` spans of at most ``max_length`` steps."""
    is_small = chain.state_count <= small.MAX_STATES
    cls = small.SmallEngine if is_small else large.LargeEngine
    engine = cls(chain, span_count, max_length, span_count)
    verify_kernels(engine, inputs)
    return engine


def pad_state_count(state_count: int) -> int:
    """Return the width of the scores."""
    return (small if state_count <= small.MAX_STATES else large).pad_state_count(state_count)


def estimate_step_bytes(chain: DeviceChain) -> int:
    """Estimate the bytes of workspace and path for one step of one span."""
    state_bytes = 1 if chain.state_count <= small.MAX_STATES else 8
    return state_bytes * len(chain.final_scores) + _PATH_BYTES
