import datetime
import io
import json
import zipfile
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

import numpy as np
import pytest

import likeliest as lk
from likeliest.io.checkpoint.archive import format_checkpoint
from tests.fixtures.released import cases

MODELS = cases.make_models()
SAVABLE_MODELS = [name for name in MODELS if "function" not in name]


def make_stream(model_name, method_name="exact", step_count=13):
    model, kind = MODELS[model_name]
    stream = lk.Stream(model, method=cases.METHODS[method_name])
    stream.push(cases.make_observations(kind, 0, step_count))
    return stream


def replace_member(content, name, replace):
    """Rewrite an archive, with valid checksums, in which ``replace`` has changed one member."""
    source = zipfile.ZipFile(io.BytesIO(content))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member in source.namelist():
            data = source.read(member)
            archive.writestr(member, replace(data) if member == name else data)
    return buffer.getvalue()


def format_with_state(stream, state, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(lk.Stream, "get_state", lambda _: state)
        return format_checkpoint(stream, "")


def get_section(state, path):
    *section_names, name = path.split(".")
    for section_name in section_names:
        state = state[section_name]
    return state, name


def list_field_paths(section, prefix=""):
    for name, value in section.items():
        yield prefix + name
        if isinstance(value, dict):
            yield from list_field_paths(value, f"{prefix}{name}.")


@pytest.mark.parametrize("model_name", SAVABLE_MODELS)
def test_every_model_resumes_exactly(model_name, reload_checkpoint):
    stream = make_stream(model_name)
    kind = MODELS[model_name][1]
    resumed = reload_checkpoint(stream)
    assert cases.summarize_object(resumed, kind) == cases.summarize_object(stream, kind)


def test_candidates_keep_their_types(reload_checkpoint):
    candidates = [
        None, True, 2**70, -0.0, float("inf"), "\udc80é", b"\xff", 1j, (1, ("a",)), [1], {2}, frozenset("a"),
        {"$type": "tuple"}, {1: 2}, {"a": 1}, np.int16(3), np.float64(0.1), np.str_("a"), np.datetime64("2020-01-02"),
        datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC), datetime.time(3),
        datetime.timedelta(-1, 2, 3), Decimal("1.50"), Fraction(1, 3), UUID(int=7),
    ]  # fmt: skip
    stream = lk.Stream(lk.Lattice())
    stream.push([(candidates, None, None)])
    state = reload_checkpoint(stream).get_state()
    assert repr(state["state_mapper"]["candidates"]) == repr([candidates])


def test_names_need_not_be_strings(reload_checkpoint):
    emissions = lk.Categorical([[0.9, 0.1], [0.2, 0.8]], symbols=[("a", 1), b"b"])
    states = [("x", 0), datetime.date(2020, 1, 2)]
    model = lk.HMM([0.5, 0.5], np.full((2, 2), 0.5), emissions, states=states)
    restored = reload_checkpoint(lk.Stream(model)).model
    assert (restored.states, restored.emissions.symbols) == (tuple(states), emissions.symbols)


@pytest.mark.parametrize("model_name", ["emission_function", "varying_function"])
def test_function_is_refused_and_the_file_is_kept(model_name, tmp_path):
    path = tmp_path / "stream.ckpt"
    path.write_bytes(b"previous")
    with pytest.raises(lk.ModelError, match=r"function (score_distances|get_step_matrix).*pickle"):
        lk.save(make_stream(model_name), path)
    assert [item.read_bytes() for item in tmp_path.iterdir()] == [b"previous"]


def test_subclasses_and_unknown_candidates_are_refused(tmp_path):
    class CustomChain(lk.Chain):
        pass

    class CustomStream(lk.Stream):
        pass

    lattice_stream = lk.Stream(lk.Lattice())
    lattice_stream.push([([object(), object()], None, None)])
    for stream in (lk.Stream(CustomChain([0], [[0]])), CustomStream(lk.Lattice()), lattice_stream):
        with pytest.raises(
            lk.ModelError, match=r"type \S+(CustomChain|CustomStream|object).*pickle"
        ):
            lk.save(stream, tmp_path / "stream.ckpt")


def test_checkpoint_too_large_to_load_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("likeliest.io.files.MAX_MODEL_BYTES", 2000)
    with pytest.raises(lk.ModelError, match="exceeds the limit of 2,000 bytes"):
        lk.save(make_stream("context"), tmp_path / "stream.ckpt")
    assert not list(tmp_path.iterdir())


def test_compressed_checkpoint_has_its_description(tmp_path):
    stream = make_stream("sparse")
    for name in ("stream.ckpt", "stream.ckpt.gz"):
        lk.save(stream, tmp_path / name, description="pump 7")
        assert lk.load(tmp_path / name).score == stream.score
    manifest = json.loads(zipfile.ZipFile(tmp_path / "stream.ckpt").read("checkpoint.json"))
    assert (manifest["likeliest-checkpoint"], manifest["description"]) == (1, "pump 7")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'checkpoint": 1', b'checkpoint": 2', "checkpoint format version 2.*upgrade"),
        (b'"version": 1', b'"version": 7', "stream state version 7.*upgrade"),
        (b'"HMM"', b'"Files"', "no class 'Files'"),
        (b'"tuple"', b'"module"', "no value type 'module'"),
    ],
)
def test_unknown_version_or_name_is_refused(old, new, message, load_bytes):
    content = format_checkpoint(make_stream("sparse"), "")
    with pytest.raises(lk.ModelError, match=message):
        load_bytes(replace_member(content, "checkpoint.json", lambda text: text.replace(old, new)))


def test_array_of_pickled_objects_is_refused(load_bytes):
    buffer = io.BytesIO()
    np.save(buffer, np.array([None]), allow_pickle=True)
    content = format_checkpoint(make_stream("sparse"), "")
    with pytest.raises(lk.ModelError, match="allow_pickle"):
        load_bytes(replace_member(content, "arrays/0.npy", lambda _: buffer.getvalue()))


def test_truncated_checkpoint_is_refused(load_bytes):
    content = format_checkpoint(make_stream("sparse"), "")
    for length in (*range(0, len(content), 53), len(content) - 1):
        with pytest.raises(lk.ModelError):
            load_bytes(content[:length])


def test_flipped_bit_is_detected_or_harmless(load_bytes):
    content = format_checkpoint(make_stream("sparse", "steered"), "")
    error_count = 0
    offsets = range(0, len(content), 11)
    for offset in offsets:
        damaged = bytearray(content)
        damaged[offset] ^= 1 << offset % 8
        try:
            stream = load_bytes(damaged)
        except lk.ModelError:
            error_count += 1
        else:
            assert format_checkpoint(stream, "") == content
    assert error_count > len(offsets) / 2


@pytest.mark.parametrize(
    ("model_name", "method_name", "path", "change"),
    [
        ("context", "exact", "context", lambda context: context + 5),
        ("context", "exact", "context", lambda context: context[1:]),
        ("sparse", "exact", "context", lambda _: 3),
        ("sparse", "exact", "decoder.backpointers", lambda rows: rows + 3),
        ("lattice", "exact", "context", lambda _: 1000),
        ("lattice", "exact", "state_mapper.candidates", lambda lists: lists[1:]),
        *(
            ("lattice", name, "state_mapper.candidates", lambda lists: [[0]] * len(lists))
            for name in ("exact", "beam", "peek")
        ),
        ("dynamic", "steered", "decoder.transitions.evidence", lambda rows: rows * 0 + 2),
        ("dynamic", "steered", "decoder.transitions.evidence", lambda rows: rows[:, 1:]),
        ("dynamic", "steered", "state_mapper.pending_evidence", lambda rows: rows[1:]),
        ("dynamic", "steered", "state_mapper.last_interface_state", lambda _: 6),
    ],
)
def test_inconsistent_field_is_named(
    model_name, method_name, path, change, load_bytes, monkeypatch
):
    stream = make_stream(model_name, method_name)
    state = stream.get_state()
    section, name = get_section(state, path)
    section[name] = change(section[name])
    with pytest.raises(lk.ModelError, match=rf"\['{name}'\] must be"):
        load_bytes(format_with_state(stream, state, monkeypatch))


def list_wrong_values(value):
    if isinstance(value, np.ndarray):
        extreme = -np.inf if value.dtype.kind == "f" else 1
        constants = [np.zeros_like(value), np.full_like(value, extreme)]
        return [None, value[1:], value + 1, value[::-1], *constants]
    return [None, "1", 0, value + 1, value - 1, 2**40] if type(value) is int else [None, [], 1]


@pytest.mark.parametrize("method_name", ["exact", "steered", "reset", "beam"])
@pytest.mark.parametrize("model_name", ["context", "varying", "lattice", "dynamic"])
def test_any_wrong_field_is_refused_or_safe(model_name, method_name, load_bytes, monkeypatch):
    """With ``NUMBA_BOUNDSCHECK=1``, an access out of bounds raises ``IndexError``."""
    if (model_name, method_name) == ("dynamic", "beam"):
        method_name = "peek"
    stream = make_stream(model_name, method_name)
    error_count = 0
    for path in list_field_paths(stream.get_state()):
        section, name = get_section(stream.get_state(), path)
        for wrong_value in list_wrong_values(section[name]):
            state = stream.get_state()
            get_section(state, path)[0][name] = wrong_value
            try:
                resumed = load_bytes(format_with_state(stream, state, monkeypatch))
                is_finished = bool(state["is_finished"])
                kind = MODELS[model_name][1]
                cases.continue_stream(resumed, kind, commit_count=1, is_finished=is_finished)
            except lk.LikeliestError:
                error_count += 1
    assert error_count > 50


@pytest.mark.parametrize("command", ["show", "decode"])
def test_commands_refuse_a_checkpoint(command, cli, tmp_path):
    lk.save(make_stream("sparse"), tmp_path / "stream.ckpt")
    (tmp_path / "input.csv").write_text("a\nb\n")
    inputs = [tmp_path / "input.csv"] if command == "decode" else []
    status, _, message = cli(command, tmp_path / "stream.ckpt", *inputs)
    assert status != 0
    assert "object of type Stream" in " ".join(message.split())
