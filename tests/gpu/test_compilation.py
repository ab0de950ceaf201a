"""Every kernel compiles for an H100, which needs no GPU."""

import os
import subprocess
import sys

from tests.paths import ROOT


def test_every_kernel_compiles_for_sm_90(tmp_path):
    # A process defines its kernels either for the interpreter or for the compiler.
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.gpu.compile_kernels"]
    output = subprocess.check_output(command, env=environment, cwd=ROOT, text=True)
    compiled_names, defined_names = output.splitlines()[-2:]
    assert compiled_names == defined_names != "[]"
