"""The transitions that a scheme of entity tags allows."""

from collections.abc import Hashable, Sequence

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.errors import ModelError
from likeliest.models import validation
from likeliest.models.transitions import bio_constraints

# The prefixes of BIOES, and their synonyms in BILOU and BMES.
_ROLE_BY_PREFIX = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S"}


def bioes_constraints(labels: Sequence[Hashable]) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the start, transition and end log-scores that allow only well-formed BIOES tags.

    An entity is ``S-X``, or ``B-X``, any number of ``I-X``, and ``E-X``. ``U``, ``M`` and ``L`` are
    synonyms of ``S``, ``I`` and ``E``. What is allowed scores 0 and the rest -inf, so the result
    can be added to learned scores.

    Returns:
        The ``(labels,)`` start scores, the ``(labels, labels)`` transition scores and the
        ``(labels,)`` end scores.

    Raises:
        ModelError: A label is neither ``O`` nor a prefix with an optional entity type.

    Example:
        >>> labels = ["O", "B-PER", "E-PER", "S-PER"]
        >>> chain = lk.Chain(*lk.bioes_constraints(labels), states=labels)
        >>> lk.decode(chain, [[0, 3, 0, 1], [0, 3, 0, 1]]).labels
        ['B-PER', 'E-PER']
    """
    tags = [str(label) for label in validation.as_unique_names(labels, None, "labels")]
    for tag in tags:
        if tag != "O" and not (tag[:1] in _ROLE_BY_PREFIX and tag[1:2] in {"", "-", "_"}):
            raise ModelError(f"{tag!r} is not a BIOES label such as 'O', 'B-PER' or 'S-PER'")
    roles = np.array([_ROLE_BY_PREFIX.get(tag[0], "O") for tag in tags])
    entity_types = np.array([tag[2:] for tag in tags])
    is_open = np.isin(roles, ["B", "I"])
    is_continuation = np.isin(roles, ["I", "E"])
    continues_entity = is_continuation & (entity_types[:, None] == entity_types)
    is_allowed = np.where(is_open[:, None], continues_entity, ~is_continuation)
    return (
        np.where(is_continuation, -np.inf, 0.0),
        np.where(is_allowed, 0.0, -np.inf),
        np.where(is_open, -np.inf, 0.0),
    )


def make_tag_constraints(
    scheme: str, labels: Sequence[Hashable]
) -> tuple[FloatArray, FloatArray, FloatArray | None]:
    """Return the start, transition and end log-scores of ``"bio"`` or ``"bioes"``."""
    if scheme == "bio":
        return *bio_constraints(labels), None
    if scheme == "bioes":
        return bioes_constraints(labels)
    raise ValueError(f"constraints must be 'bio', 'bioes' or None, not {scheme!r}")
