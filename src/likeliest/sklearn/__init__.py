"""scikit-learn estimators, which need the extra ``likeliest[sklearn]``."""

from likeliest.optional import import_optional

import_optional("sklearn", "likeliest.sklearn", "likeliest[sklearn]")

from likeliest.sklearn.crf import CRFEstimator  # noqa: E402
from likeliest.sklearn.hmm import HMMEstimator  # noqa: E402

__all__ = ["CRFEstimator", "HMMEstimator"]
