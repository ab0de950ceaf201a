"""A comparison of each compiled kernel with the CPU, before its first result is trusted."""

from collections.abc import Hashable

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.decoding.batch import decode_batch
from likeliest.decoding.options import make_decoder_options
from likeliest.errors import DeviceError
from likeliest.gpu import steps
from likeliest.gpu.device import copy_to_device, copy_to_host, torch, triton
from likeliest.gpu.engine import DeviceChain, Engine, copy_chain, make_spans
from likeliest.gpu.steps import ScoreInputs
from likeliest.models.markov import Chain
from likeliest.observations.sequences import PackedSequences

_LENGTHS = np.array([7, 1, 4])
_verified_kernels: set[Hashable] = set()


def verify_kernels(engine: Engine, inputs: ScoreInputs) -> None:
    """Decode a small random problem with the code that ``engine`` would run on ``inputs``, once.

    Raises:
        DeviceError: The paths or the scores differ from those of the CPU.
    """
    device = inputs.observations.device
    has_exclusions = inputs.exclusions is not None
    key = device, engine.get_specialization(), inputs.kind.value, inputs.observations.dtype
    if (*key, has_exclusions) in _verified_kernels:
        return
    rng = np.random.default_rng(0)
    chain, device_chain = _make_random_chain(rng, engine.chain)
    test_inputs, scores = _make_random_inputs(rng, inputs, chain.size)
    starts = np.cumsum(_LENGTHS) - _LENGTHS
    options = make_decoder_options(chain, 1, "error", 2**20, None, None)
    expected = decode_batch(chain, PackedSequences(scores, starts, _LENGTHS), options)
    spans = make_spans(starts, _LENGTHS, device)
    test_engine = engine.make_replica(device_chain, len(_LENGTHS), spans.max_length)
    test_engine.run_forward(test_inputs, spans, device_chain.initial_scores, len(_LENGTHS))
    path = torch.empty(len(scores), dtype=torch.int32, device=device)
    test_engine.trace_back(spans, path)
    is_equal = np.array_equal(copy_to_host(path), expected.joined()) and np.array_equal(
        copy_to_host(test_engine.totals[2]), expected.scores
    )
    if not is_equal:
        raise DeviceError(
            f"the kernels that Triton {triton.__version__} compiled for {device} disagree with the "
            "CPU on a test problem; use device='cpu', or another version of Triton"
        )
    _verified_kernels.add((*key, has_exclusions))


def _make_random_chain(
    rng: np.random.Generator, template: DeviceChain
) -> tuple[Chain, DeviceChain]:
    """Make a chain of the template's size, whose scores are multiples of 0.1 and often tie."""
    state_count = template.state_count
    start, end = rng.integers(-9, 1, (2, state_count)) / 10
    chain = Chain(start, rng.integers(-9, 1, (state_count, state_count)) / 10, end)
    return chain, copy_chain(chain.trellis, len(template.final_scores), template.transitions.device)


def _make_random_inputs(
    rng: np.random.Generator, template: ScoreInputs, state_count: int
) -> tuple[ScoreInputs, FloatArray]:
    """Make inputs of the template's kind and types, and their ``(steps, states)`` scores."""
    device = template.observations.device
    step_count = int(_LENGTHS.sum())
    observations = rng.integers(0, 4, (step_count, state_count))
    if template.kind == steps.SCORE_ROWS:
        parameters = np.zeros(1)
        scores = observations.astype(np.float64)
    elif template.kind == steps.LOOKUP:
        observations = observations[:, :1]
        parameters = rng.integers(-9, 1, (4, state_count)) / 10
        scores = parameters[observations[:, 0]]
    else:
        observations = observations[:, :1]
        means, scales, log_normalizers = rng.random((3, state_count))
        scores = log_normalizers - ((means - observations) * scales) ** 2
        parameters = np.concatenate([means, scales, log_normalizers, [-1e9]])
    exclusions = None
    if template.exclusions is not None:
        is_excluded = rng.random(scores.shape) < 0.3
        is_excluded[:, -1] = False
        scores[is_excluded] = -np.inf
        exclusions = copy_to_device(is_excluded.astype(np.uint8), device)
    columns = np.arange(len(template.emission_indices), dtype=np.int32).clip(max=state_count - 1)
    inputs = ScoreInputs(
        template.kind,
        copy_to_device(observations, device).to(template.observations.dtype),
        copy_to_device(parameters, device),
        copy_to_device(columns, device),
        exclusions,
        observation_width=observations.shape[1],
        parameter_width=state_count,
        value_count=4,
        model_state_count=state_count,
    )
    return inputs, scores
