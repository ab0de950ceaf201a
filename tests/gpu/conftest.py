"""These tests run on a GPU where there is one, and otherwise under Triton's interpreter."""

import importlib.util
import os
import shutil

if not all(map(importlib.util.find_spec, ("torch", "triton"))):
    collect_ignore_glob = ["test_*.py"]
elif not shutil.which("nvidia-smi"):
    os.environ.setdefault("TRITON_INTERPRET", "1")
