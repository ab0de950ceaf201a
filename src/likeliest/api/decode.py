"""Decoding of one sequence or a batch."""

import contextlib
from typing import Any

from likeliest.api.devices import get_first_sequence, selects_gpu
from likeliest.decoding.batch import decode_batch
from likeliest.decoding.methods import Method
from likeliest.decoding.offline import decode_offline
from likeliest.decoding.options import DEFAULT_MEMORY_LIMIT, OnImpossible, make_decoder_options
from likeliest.decoding.results import Path, Paths
from likeliest.errors import DeviceError, InputError, ObservationError
from likeliest.models.base import Model
from likeliest.observations.ambiguity import is_batch
from likeliest.observations.batches import as_sequences
from likeliest.observations.covariate_batches import convert_batch
from likeliest.observations.row_layout import describe_batch_rows, describe_sequence_rows
from likeliest.observations.schema import Values
lazy from likeliest.cluster.decoding import decode_on_cluster
lazy from likeliest.gpu.decoding import decode_on_device


def decode(
    model: Model,
    observations: Any,
    threads: int | None = None,
    *,
    latency: int | None = None,
    method: Method | str | None = None,
    covariates: Any = None,
    allowed: Any = None,
    forbidden: Any = None,
    on_impossible: OnImpossible = "error",
    memory_limit: int = DEFAULT_MEMORY_LIMIT,
    device: Any = None,
) -> Path:
    """Find the most probable state path, by Viterbi's algorithm (1967).

    The path is the same for any number of threads. Where paths tie, the lowest state index wins.

    Args:
        model: An ``HMM``, ``Chain``, ``CRF``, ``MEMM``, ``Lattice`` or ``DynamicNetwork``.
        observations: One sequence: a list, array, string, tensor, column or data frame, with one
            element or row for each step. None, NaN, ``pandas.NA``, nulls and masks mean missing.
        threads: The number of threads, or None for every core.
        latency: State i may depend only on the observations up to i + ``latency``. The path is then
            the one that a ``Stream`` returns, which is not always the most probable.
        method: A method such as ``PeekSearch(20)`` or ``Beam(8)``; or, with ``latency``, its name.
        covariates: For a model with ``LogitTransitions``, a ``(steps, count)`` array or a data
            frame. By default, the columns of ``observations`` that the model names.
        allowed: ``{step: state or states}`` for known labels, or ``(steps, states)`` booleans.
        forbidden: The states to exclude, in the same form as ``allowed``.
        on_impossible: ``"restart"`` starts a new path at a step where no state is reachable, and
            lists that step in ``breaks``. ``"error"`` raises.
        memory_limit: The bytes of memory for pending steps; the excess goes to a temporary file.
        device: ``"cuda"`` or ``"cuda:N"`` decodes host input on a GPU, with the same result. A CUDA
            tensor is decoded on its own device, and the path's ``states`` are then a tensor there.

    Raises:
        ObservationError: The model cannot score an observation.
        ImpossibleError: No path explains the observations.
        DeadEndError: Under a latency, a committed state rules out an observation.
        DeviceError: The GPU is absent, is out of memory, or does not support the model or method.

    Example:
        >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], lk.Gaussian([0, 5], [1, 1]))
        >>> path = lk.decode(hmm, [0.1, -0.3, 4.8, 5.2, 5.1])
        >>> path.segments(), round(path.score, 3)
        ([(0, 2, 0), (2, 5, 1)], -8.002)
    """
    options = make_decoder_options(model, threads, on_impossible, memory_limit, latency, method)
    if _uses_gpu(device, observations, covariates):
        constraints = {"allowed": allowed, "forbidden": forbidden}
        path = decode_on_device(model, observations, options, device, constraints)[0]
        path.row_layout = describe_sequence_rows(observations)
        return path
    values = model.convert_sequence(observations, covariates)
    try:
        path = decode_offline(model, values, options, allowed, forbidden)
    except ObservationError as error:
        if error.step or not _resembles_batch(values, model):
            raise
        raise ObservationError(f"{error.reason}; decode_many takes a batch", 0) from None
    path.row_layout = describe_sequence_rows(observations)
    return path


def _uses_gpu(device: Any, observations: Any, covariates: Any) -> bool:
    uses_gpu = selects_gpu(device, observations)
    if uses_gpu and covariates is not None:
        raise DeviceError("a GPU does not decode with covariates; pass host input and omit device")
    return uses_gpu


def _resembles_batch(values: Values, model: Model) -> bool:
    with contextlib.suppress(InputError):
        return getattr(values, "ndim", 0) > 2 or is_batch(values, model.observation_schema)
    return False


def decode_many(
    model: Model,
    sequences: Any,
    threads: int | None = None,
    *,
    latency: int | None = None,
    method: Method | str | None = None,
    lengths: Any = None,
    by: Any = None,
    covariates: Any = None,
    allowed: Any = None,
    forbidden: Any = None,
    on_impossible: OnImpossible = "error",
    memory_limit: int = DEFAULT_MEMORY_LIMIT,
    device: Any = None,
    client: Any = None,
) -> Paths:
    """Find the path that ``decode`` returns for each sequence, much faster where they are short.

    The arguments that are not listed here are those of ``decode``.

    Args:
        sequences: Sequences of any lengths, or a padded ``(batch, steps, ...)`` array or tensor;
            or, with ``lengths`` or ``by``, the steps of all sequences in one container.
        lengths: The step count of each sequence, where they are concatenated or padded. Padding is
            never read.
        by: The column or columns of a data frame that identify each row's sequence, or a key for
            each step. The paths are in the order in which the keys first appear.
        covariates: A row for each row of ``sequences``, or an entry for each sequence.
        allowed: One entry, which may be None, for each sequence; or a padded boolean array.
        forbidden: The states to exclude, in the same form as ``allowed``.
        client: A Dask client. ``sequences`` may then be ``Files``, or a path or pattern for them.

    Raises:
        ObservationError: The model cannot score an observation. ``sequence`` is the first to fail.
        ImpossibleError: No path explains a sequence.
        BatchError: Replaces those errors on a cluster, and holds the other sequences' paths.

    Example:
        >>> chain = lk.Chain([0, 0], [[0, -1], [-1, 0]])
        >>> logits = np.array([[[2, 0], [0, 3], [0, 3]], [[0, 2], [9, 9], [9, 9]]], np.float32)
        >>> lk.decode_many(chain, logits, lengths=[3, 1]).padded().tolist()
        [[0, 1, 1], [1, -1, -1]]
    """
    options = make_decoder_options(model, threads, on_impossible, memory_limit, latency, method)
    if _uses_gpu(device, get_first_sequence(sequences), covariates):
        if client is not None:
            raise DeviceError("a cluster decodes on its workers' CPUs; omit client or device")
        constraints = {"allowed": allowed, "forbidden": forbidden}
        return decode_on_device(model, sequences, options, device, constraints, (lengths, by))
    if client is not None:
        row_layout = None
        if by is not None or covariates is not None:
            batch = convert_batch(as_sequences, sequences, lengths, model, by, covariates)
            is_split = by is not None or lengths is not None
            row_layout = describe_batch_rows(sequences, batch, is_split=is_split)
            lengths = None
            sequences = batch
        worker_options = options._replace(threads=threads or 1)
        paths = decode_on_cluster(
            client, model, sequences, lengths, worker_options, allowed, forbidden
        )
        paths.row_layout = row_layout
        return paths
    batch = convert_batch(as_sequences, sequences, lengths, model, by, covariates)
    model.check_batch(batch.lengths)
    paths = decode_batch(model, batch, options, allowed, forbidden)
    is_split = by is not None or lengths is not None
    paths.row_layout = describe_batch_rows(sequences, batch, is_split=is_split)
    return paths
