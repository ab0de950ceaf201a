"""The schemas of CRFs and MEMMs."""

from typing import Annotated, ClassVar, Self

import numpy as np
from msgspec import Meta, field

from likeliest.io.model_file.markov import MarkovSchema
from likeliest.io.model_file.values import to_json_value
from likeliest.kernels.emissions.features import FeatureWeights
from likeliest.models.crf import CRF, MEMM, ConditionalModel
from likeliest.models.emissions.file_schema import Schema

type NonNegativeInt32 = Annotated[int, Meta(ge=0, lt=2**31)]


class _WeightsSchema(Schema):
    """A CSR matrix by feature: feature n has the next ``entry_counts[n]`` states and values."""

    feature_names: list[str] = field(name="features")
    entry_counts: list[NonNegativeInt32] = field(name="counts")
    state_indices: list[NonNegativeInt32] = field(name="states")
    values: list[float] = field(name="values")


class _ConditionalSchema(MarkovSchema, kw_only=True):
    model_class: ClassVar[type[ConditionalModel]]
    weights: _WeightsSchema = field(name="weights")

    @classmethod
    def from_model(cls, model: ConditionalModel, description: str) -> Self:
        offsets, state_indices, values = model.weights
        arrays = map(to_json_value, (np.diff(offsets), state_indices, values))
        weights = _WeightsSchema(list(model.features), *arrays)
        return cls.make_instance(model, description, weights=weights)

    def to_model(self) -> ConditionalModel:
        stored = self.weights
        offsets = np.cumsum([0, *stored.entry_counts])
        weights = FeatureWeights(offsets, np.array(stored.state_indices), np.array(stored.values))
        return self.model_class(
            **self.get_arguments(), weights=weights, features=stored.feature_names
        )


class CRFSchema(_ConditionalSchema, tag="crf", kw_only=True):
    model_class: ClassVar[type[ConditionalModel]] = CRF


class MEMMSchema(_ConditionalSchema, tag="memm", kw_only=True):
    model_class: ClassVar[type[ConditionalModel]] = MEMM
