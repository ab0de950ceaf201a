"""Compile the kernels that the engines launch for sm_90, and list them beside those defined."""

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

import likeliest as lk
from likeliest.alignment.validation import validate_transcripts
from likeliest.gpu import ctc, large, small
from likeliest.gpu.engine import Spans
from likeliest.gpu.sources import DeviceModel

KERNEL_MODULES = [ctc, large, small]
compiled_names = set()


class StubDriver:
    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def compile_launch(kernel, grid):
    def compile_kernel(*arguments, **options):
        assert kernel.warmup(*arguments, grid=grid, **options).asm["cubin"]
        compiled_names.add(f"{kernel.fn.__module__}.{kernel.fn.__name__}")

    return compile_kernel


def compile_engine(engine_class, state_count, span_count, emissions, dtype):
    uniform = np.full((state_count, state_count), 1 / state_count)
    if emissions is None:
        model = lk.Chain(uniform[0], uniform)
    else:
        model = lk.HMM(uniform[0], uniform, emissions(uniform))
    device_model = DeviceModel(model, "cpu")
    observations = torch.zeros((1, 1 if emissions else state_count), dtype=dtype)
    inputs = device_model.describe_observations(observations)
    ones = torch.ones(span_count, dtype=torch.int64)
    span_indices = None
    if emissions is None:
        inputs = inputs._replace(exclusions=torch.zeros(state_count, dtype=torch.uint8))
        span_indices = ones
    engine = engine_class(device_model.chain, span_count, 1, span_count)
    spans = Spans(ones, ones, 1)
    engine.run_forward(inputs, spans, device_model.chain.initial_scores, 1, span_indices)
    engine.trace_back(spans, torch.zeros(1, dtype=torch.int32), span_indices)


def make_gaussian(matrix):
    return lk.Gaussian(matrix[0], matrix[0])


if __name__ == "__main__":
    triton.runtime.driver.set_active(StubDriver())
    triton.JITFunction.__getitem__ = compile_launch
    compile_engine(small.SmallEngine, 45, 2, None, torch.bfloat16)
    compile_engine(small.SmallEngine, 4, 10_000, lk.Categorical, torch.uint8)
    compile_engine(small.SmallEngine, 3, 2, make_gaussian, torch.float32)
    compile_engine(large.LargeEngine, 100, 64, None, torch.float16)
    compile_engine(large.LargeEngine, 100, 1, lk.Categorical, torch.float64)
    transcripts = validate_transcripts([[1]], None, [2], 2, 0)
    zeros = np.zeros(1, np.int64)
    for dtype, width in ((torch.float16, 32), (torch.float32, 512)):
        ctc.align_group(torch.zeros((2, 2), dtype=dtype), zeros, transcripts, zeros, width)
    print(sorted(compiled_names))
    print(
        sorted(
            f"{module.__name__}.{name}"
            for module in KERNEL_MODULES
            for name in vars(module)
            if name.endswith("_kernel")
        )
    )
