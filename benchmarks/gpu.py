"""Decoding on a GPU, with the input on the device: python -m benchmarks.gpu [--write]

The peers work in float32, as their users run them. Each one that is installed is timed.
"""

import argparse
import importlib.util
import math
import re
from functools import partial

import numpy as np
import torch
import triton

import likeliest as lk
from benchmarks.report import RESULTS_DIRECTORY, Table
from benchmarks.timing import time_functions

FLOAT64_LANES_PER_MULTIPROCESSOR = 64  # on Hopper; a cell takes an addition and a comparison
CPU_STEP_COUNT = 10**8


def synchronize_after(function):
    def run_and_wait():
        result = function()
        torch.cuda.synchronize()
        return result

    return run_and_wait


def time_on_device(functions):
    calls = {name: synchronize_after(function) for name, function in functions.items()}
    for call in calls.values():
        call()
    return time_functions(calls, round_count=3, min_seconds=0.05)


def sample_log_probabilities(*shape):
    return torch.randn(shape, device="cuda").mul_(2).log_softmax(-1)


def make_jax_decoder(start, transitions, scores):
    jax = importlib.import_module("jax")

    def decode_sequence(start, transitions, sequence):
        def run_step(previous, emissions):
            candidates = previous[:, None] + transitions
            return candidates.max(0) + emissions, candidates.argmax(0)

        last, backpointers = jax.lax.scan(run_step, start + sequence[0], sequence[1:])
        trace_step = lambda state, row: (row[state], state)  # noqa: E731
        first, states = jax.lax.scan(trace_step, last.argmax(), backpointers, reverse=True)
        return jax.numpy.append(first, states)

    decode_batch = jax.jit(jax.vmap(decode_sequence, (None, None, 0)))
    arrays = [jax.device_put(tensor.cpu().numpy()) for tensor in (start, transitions, scores)]
    return lambda: decode_batch(*arrays).block_until_ready()


def make_pytorch_crf_decoder(start, transitions, scores):
    crf = importlib.import_module("torchcrf").CRF(len(start), batch_first=True).cuda()
    crf.requires_grad_(False)
    crf.start_transitions.copy_(start)
    crf.transitions.copy_(transitions)
    crf.end_transitions.zero_()
    return partial(crf.decode, scores)


def make_torbi_decoder(start, transitions, scores):
    """Call the operator itself, without the wrapper's conversions."""
    importlib.import_module("torbi")
    lengths = torch.full(scores.shape[:1], scores.shape[1], dtype=torch.int32, device="cuda")
    return partial(
        torch.ops.torbi.viterbi_decode, scores, lengths, transitions.T.contiguous(), start
    )


PEERS = {
    "JAX scan": ("jax", make_jax_decoder),
    "torbi": ("torbi", make_torbi_decoder),
    "pytorch-crf": ("torchcrf", make_pytorch_crf_decoder),
}


def measure_batch(table, sequence_count, step_count, state_count):
    start = sample_log_probabilities(state_count)
    transitions = sample_log_probabilities(state_count, state_count)
    scores = sample_log_probabilities(sequence_count, step_count, state_count)
    chain = lk.Chain(start.cpu(), transitions.cpu())
    calls = {"likeliest": lambda: lk.decode_many(chain, scores).padded()}
    states = calls["likeliest"]().cpu().numpy()
    np.testing.assert_array_equal(states[:4], lk.decode_many(chain, scores[:4].cpu()).padded())
    for name, (module_name, make_decoder) in PEERS.items():
        # pytorch-crf traces back with a device-to-host copy for each step of each sequence.
        is_too_slow = name == "pytorch-crf" and sequence_count > 32
        if importlib.util.find_spec(module_name) and not is_too_slow:
            calls[name] = make_decoder(start, transitions, scores)
            peer_states = calls[name]()
            peer_states = peer_states.cpu() if torch.is_tensor(peer_states) else peer_states
            assert (np.asarray(peer_states) == states).mean() > 0.98, name  # float32 rounding
    seconds = time_on_device(calls)
    our_seconds = seconds.pop("likeliest")
    name = f"{sequence_count} sequences of {step_count} steps, {state_count} states"
    for peer, peer_seconds in seconds.items():
        table.add_row(name, our_seconds * 1e3, peer, peer_seconds / our_seconds)
    if state_count > 1000:
        properties = torch.cuda.get_device_properties()
        lane_count = properties.multi_processor_count * FLOAT64_LANES_PER_MULTIPROCESSOR
        cell_rate = lane_count * properties.clock_rate * 1e3 / 2
        floor_seconds = math.prod(scores.shape) * state_count / cell_rate
        table.add_row(name, our_seconds * 1e3, "float64 floor", floor_seconds / our_seconds)


def measure_long_sequence(table, step_count, state_count):
    rng = np.random.default_rng(0)
    transitions = 0.99 * np.eye(state_count) + 0.01 * rng.dirichlet([1] * state_count, state_count)
    emissions = lk.Categorical(rng.dirichlet(np.ones(4), state_count))
    model = lk.HMM(np.full(state_count, 1 / state_count), transitions, emissions)
    pattern = lk.sample(model, 10**7, 0).observations.astype(np.uint8)
    symbols = np.tile(pattern, step_count // len(pattern))
    device_symbols = torch.from_numpy(symbols).cuda()
    cpu_symbols = symbols[: CPU_STEP_COUNT * 4 // state_count]
    expected = lk.decode(model, cpu_symbols)
    assert np.array_equal(lk.decode(model, cpu_symbols, device="cuda").states, expected.states)
    cpu_seconds = time_functions({"cpu": partial(lk.decode, model, cpu_symbols, 1)}, 1)["cpu"]
    cpu_seconds *= step_count / len(cpu_symbols)
    calls = {
        "on the device": partial(lk.decode, model, device_symbols),
        "with both transfers": partial(lk.decode, model, symbols, device="cuda"),
    }
    for location, seconds in time_on_device(calls).items():
        name = f"one sequence of {step_count} symbols, {state_count} states, {location}"
        table.add_row(name, seconds * 1e3, "likeliest on one CPU core", cpu_seconds / seconds)


def measure_alignment(table, utterance_count, frame_count, target_count):
    log_probabilities = sample_log_probabilities(utterance_count, frame_count, 32)
    targets = torch.randint(1, 32, (utterance_count, target_count), device="cuda")
    forced_align = importlib.import_module("torchaudio.functional").forced_align
    calls = {
        "likeliest": partial(lk.align_ctc_many, log_probabilities, targets),
        # The peer takes one utterance in a call.
        "torchaudio": lambda: list(
            map(forced_align, log_probabilities[:, None], targets[:, None], strict=True)
        ),
    }
    peer_scores = [frame_scores.sum().item() for _, frame_scores in calls["torchaudio"]()]
    np.testing.assert_allclose(calls["likeliest"]().scores, peer_scores, rtol=1e-4)
    seconds = time_on_device(calls)
    name = f"aligning {utterance_count} utterances of {frame_count} frames, {target_count} targets"
    speedup = seconds["torchaudio"] / seconds["likeliest"]
    table.add_row(name, seconds["likeliest"] * 1e3, "torchaudio", speedup)


def make_benchmarks():
    shapes = [(n, steps, k) for k in (9, 45) for n in (32, 4096) for steps in (128, 512)]
    shapes += [(1, 500, 256), (512, 500, 256), (1, 500, 1440), (512, 500, 1440)]
    benchmarks = {f"batch {shape}": (measure_batch, shape) for shape in shapes}
    for shape in ((10**9, 4), (10**8, 16)):
        benchmarks[f"long {shape}"] = measure_long_sequence, shape
    if importlib.util.find_spec("torchaudio"):
        for shape in ((32, 250, 70), (256, 1500, 400)):
            benchmarks[f"alignment {shape}"] = measure_alignment, shape
    return benchmarks


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression that selects workloads")
    parser.add_argument("--write", action="store_true", help="update the CSV file")
    options = parser.parse_args()
    torch.manual_seed(0)
    versions = f"PyTorch {torch.__version__}, Triton {triton.__version__}"
    machine = f"{torch.cuda.get_device_name()}; {versions}"
    print(machine)
    table = Table("gpu", "workload", "milliseconds", "peer", "speedup")
    for name, (measure, shape) in make_benchmarks().items():
        if re.search(options.only, name):
            measure(table, *shape)
    if options.write:
        table.write_csv()
        (RESULTS_DIRECTORY / "gpu-machine.txt").write_text(f"{machine}\n")


if __name__ == "__main__":
    main()
