"""The kernel cache, through real processes that each compile one small kernel."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from llvmlite.binding import ExecutionEngine

import likeliest as lk
from likeliest.kernels import cache
from likeliest.kernels.jit import kernel
from likeliest.kernels.signals import defer_signals

DECODE = "import likeliest as lk; print(lk.decode(lk.Chain([1], [[0]]), [[2]]).score)"


def run_python(code, cache_directory, **options):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache_directory)} | options.pop("env", {})
    return subprocess.run(
        [sys.executable, "-c", code],
        env=environment,
        capture_output=True,
        text=True,
        check=True,
        **options,
    )


def double_value(value):
    return value + value


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "get_cache_directories", lambda: [tmp_path / "cache"])
    return tmp_path / "cache"


def call_as_new_process(value):
    """Return a new dispatcher's result, and whether it came from the cache."""
    dispatcher = kernel(double_value)
    return dispatcher(value), bool(dispatcher.stats.cache_hits)


def test_a_second_run_compiles_nothing(tmp_path):
    code = (
        "from numba.core import event\n"
        f"with event.install_recorder('numba:compile') as recorder: {DECODE}\n"
        "print(bool(recorder.buffer))"
    )
    first, second = (run_python(code, tmp_path) for _ in range(2))
    assert (first.stdout.split(), second.stdout.split()) == (["3.0", "True"], ["3.0", "False"])
    assert ("compiling" in first.stderr, second.stderr) == (True, "")


def test_each_signature_has_a_separate_entry(cache_directory):
    assert [call_as_new_process(value) for value in (1, 1.25)] == [(2, False), (2.5, False)]
    assert [call_as_new_process(value) for value in (1.25, 1)] == [(2.5, True), (2, True)]
    assert len(list(cache_directory.iterdir())) == 2


def test_an_entry_with_the_code_of_another_is_a_miss(cache_directory):
    for value in (1, 1.25):
        call_as_new_process(value)
    first, second = cache_directory.iterdir()
    first_content, second_content = first.read_bytes(), second.read_bytes()
    first.write_bytes(second_content)
    second.write_bytes(first_content)
    assert [call_as_new_process(value) for value in (1, 1.25)] == [(2, False), (2.5, False)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:900] + bytes([content[900] ^ 1]) + content[901:],
    ],
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(cache_directory, damage):
    call_as_new_process(1)
    (entry,) = cache_directory.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [call_as_new_process(1) for _ in range(2)] == [(2, False), (2, True)]


def test_other_compiler_settings_are_a_miss(cache_directory, monkeypatch):
    call_as_new_process(1)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", int(not numba.config.BOUNDSCHECK))
    assert call_as_new_process(1) == (2, False)


def test_a_failed_write_leaves_no_file(cache_directory, monkeypatch):
    def fail_to_replace(*_):
        raise OSError("no space left on device")

    monkeypatch.setattr(Path, "replace", fail_to_replace)
    assert call_as_new_process(1) == (2, False)
    assert list(cache_directory.iterdir()) == []


def test_entries_of_other_source_code_are_removed(cache_directory, monkeypatch):
    call_as_new_process(1)
    (stale_entry,) = cache_directory.iterdir()
    (cache_directory / "module.pyc").touch()
    monkeypatch.setattr(cache, "get_source_hash", lambda: "0" * 16)
    assert call_as_new_process(1) == (2, False)
    assert not stale_entry.exists()
    assert sorted(path.suffix for path in cache_directory.iterdir()) == [".nbc", ".pyc"]


def test_an_installation_where_no_cache_can_be_written(tmp_path):
    # A file in place of each directory stops even a user whom permissions do not.
    package = tmp_path / "likeliest"
    shutil.copytree(Path(lk.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "kernels/__pycache__").touch()
    (tmp_path / "home").touch()
    home = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "home/below"))
    result = run_python(f"{DECODE}; print(lk.__file__)", "", cwd=tmp_path, env=home)
    assert result.stdout.split() == ["3.0", str(package / "__init__.py")]


def test_an_interrupt_inside_an_llvm_callback_is_not_lost(cache_directory, monkeypatch):
    find_module = ExecutionEngine._find_module_ptr

    def interrupt_and_find_module(engine, pointer):
        monkeypatch.setattr(ExecutionEngine, "_find_module_ptr", find_module)
        signal.raise_signal(signal.SIGINT)
        return find_module(engine, pointer)

    monkeypatch.setattr(ExecutionEngine, "_find_module_ptr", interrupt_and_find_module)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            call_as_new_process(1)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)


def test_a_deferred_handler_runs_once_after_nested_blocks():
    calls = []
    handler = signal.signal(signal.SIGTERM, lambda number, _: calls.append(number))
    try:
        with defer_signals():
            with defer_signals():
                signal.raise_signal(signal.SIGTERM)
                assert calls == []
            calls.append("outer block")
    finally:
        signal.signal(signal.SIGTERM, handler)
    assert calls.count(signal.SIGTERM) == 1
