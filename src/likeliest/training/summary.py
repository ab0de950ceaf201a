"""The summary of a fit: estimates with standard errors, occupancy and expected durations."""

import html
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.models import validation
from likeliest.models.emissions import registry
from likeliest.models.markov import HMM
from likeliest.models.transitions import HigherOrder, is_sparse
from likeliest.training.standard_errors import compute_standard_errors, count_evaluations

if TYPE_CHECKING:
    from likeliest.training.baum_welch import LocalEM
    from likeliest.training.results import Fit

MAX_STANDARD_ERROR_PARAMETERS = 1000
# By default, standard errors are computed if they take about this many processor cycles at most.
_MAX_DEFAULT_CYCLES = 1e10
_EVALUATION_OVERHEAD_CYCLES = 1e6
# A probability that would not occur this often in all the data is on the boundary.
_MIN_EXPECTED_COUNT = 0.01
_MAX_DENSIFIED_STATES = 1024
_MAX_DISPLAYED_STATES = 12
_MAX_DISPLAYED_ENTRIES = 32


@dataclass(frozen=True, eq=False)
class FitSummary:
    """A fit's estimates, which display as a table in a terminal and in a notebook.

    Attributes:
        heading: The model, its log-likelihood and its information criteria, as text.
        states: The names or the indices of an HMM's states. For other models, it is empty.
        estimates: Arrays by name, each with a row for each state: ``"start"``, ``"transitions"``,
            the parameters of the emissions, and ``"expected duration"`` in steps.
        standard_errors: Arrays of the same names and shapes, or None if ``note`` says why not. An
            entry is NaN if its parameter is fixed or on the boundary of its range.
        occupancy: The expected fraction of the training steps in each state, or None if the fit
            does not hold its data.
        note: Why there are no standard errors, or an empty string.
        symbols: The names of the entries along the last axis of some estimates.
    """

    heading: str
    states: tuple[Hashable, ...] = ()
    estimates: dict[str, FloatArray] = field(default_factory=dict)
    standard_errors: dict[str, FloatArray] | None = None
    occupancy: FloatArray | None = None
    note: str = ""
    symbols: dict[str, tuple[Hashable, ...]] = field(default_factory=dict)

    @property
    def expected_durations(self) -> FloatArray | None:
        """The mean number of consecutive steps in each state, if the transitions determine it."""
        return self.estimates.get("expected duration")

    def _iterate_rows(self) -> Iterator[list[str]]:
        states = range(min(len(self.states), _MAX_DISPLAYED_STATES))
        yield ["state", *(str(self.states[state]) for state in states)]
        if self.occupancy is not None:
            yield ["occupancy", *(f"{self.occupancy[state]:.1%}" for state in states)]
        for name, values in self.estimates.items():
            errors = (self.standard_errors or {}).get(name, np.broadcast_to(np.nan, values.shape))
            for index in islice(np.ndindex(values.shape[1:]), _MAX_DISPLAYED_ENTRIES):
                cells = [
                    _format_estimate(values[state][index], errors[state][index]) for state in states
                ]
                yield [self._format_name(name, index), *cells]
            if values[0].size > _MAX_DISPLAYED_ENTRIES:
                omitted_count = values[0].size - _MAX_DISPLAYED_ENTRIES
                yield [f"{name}: {omitted_count:,} more", *["..."] * len(states)]

    def _format_name(self, name: str, index: tuple[int, ...]) -> str:
        symbols = self.symbols.get(name)
        entries = [str(symbols[entry] if symbols else entry) for entry in index]
        if name == "transitions":
            history = f" after {', '.join(entries[:-1])}" if len(entries) > 1 else ""
            return f"transition to {entries[-1]}{history}"
        return f"{name}[{', '.join(entries)}]" if index else name

    def _list_footnotes(self) -> list[str]:
        footnotes = []
        if len(self.states) > _MAX_DISPLAYED_STATES:
            footnotes.append(
                f"{len(self.states) - _MAX_DISPLAYED_STATES:,} more states are omitted."
            )
        if self.states:
            footnotes.append(self.note or "Standard errors are in parentheses.")
        return footnotes

    def __repr__(self) -> str:
        lines = [self.heading]
        if self.states:
            rows = list(self._iterate_rows())
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines += ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
        return "\n".join(lines + self._list_footnotes())

    def _repr_html_(self) -> str:
        def format_elements(tag: str, texts: list[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        table = ""
        if self.states:
            header, *rows = self._iterate_rows()
            body = "".join(
                f"<tr>{format_elements('th', row[:1])}{format_elements('td', row[1:])}</tr>"
                for row in rows
            )
            head = f"<tr>{format_elements('th', header)}</tr>"
            table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
        heading = format_elements("p", self.heading.splitlines())
        footnotes = format_elements("p", self._list_footnotes())
        # The classes keep a notebook from typesetting a name between dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{table}{footnotes}</div>'


def _format_estimate(value: float, error: float) -> str:
    """Format a value with at least four significant digits, and as many as its error justifies."""
    if not (0 < error < math.inf and 0 < abs(value) < math.inf):
        return f"{value:.4g}"
    digit_count = min(max(math.ceil(math.log10(abs(value)) - math.log10(error)) + 1, 4), 15)
    return f"{value:.{digit_count}g} ({float(f'{error:.2g}'):g})"


def summarize_fit(
    fit: Fit[Any], backend: LocalEM | None, standard_errors: bool | None
) -> FitSummary:
    """Implement ``Fit.make_summary``. ``backend`` holds the training data, or is None."""
    model = fit.model
    heading = (
        f"{repr(model).strip('<>')}, fitted to {fit.observations:,} observations: {fit.status}\n"
        f"log-likelihood {fit.log_likelihood:,.2f}, {fit.parameters:,} parameters, "
        f"AIC {fit.aic:,.2f}, BIC {fit.bic:,.2f}"
    )
    if not isinstance(model, HMM):
        return FitSummary(heading)
    states = model.states or tuple(range(model.size))
    symbols = {"transitions": states} | _find_symbols(model)
    if backend is None:
        note = "Standard errors need the training data, which a pickled or distributed fit lacks."
        return FitSummary(heading, states, _get_estimates(model), note=note, symbols=symbols)

    vector = _ParameterVector(backend, model)
    occupancy = backend.compute_occupancy(vector.parameters)
    estimates = vector.get_estimates(vector.parameters)
    errors = None
    if standard_errors:
        validation.check_limit(
            fit.parameters, MAX_STANDARD_ERROR_PARAMETERS, "parameters with standard errors"
        )
    if standard_errors is None and _estimate_cycles(fit, backend) > _MAX_DEFAULT_CYCLES:
        note = "Standard errors would be slow; make_summary(standard_errors=True) computes them."
    elif standard_errors is False:
        note = "Standard errors were not requested."
    elif fit.collapsed:
        note = "There are no standard errors, because a state has collapsed."
    else:
        errors = vector.compute_errors(estimates)
        note = (
            ""
            if errors
            else "There are no standard errors, because the fit is not at a strict maximum."
        )
    return FitSummary(
        heading, states, estimates, errors, occupancy / occupancy.sum(), note, symbols
    )


def _estimate_cycles(fit: Fit[HMM], backend: LocalEM) -> float:
    forward_cycles = int(backend.data.offsets[-1]) * fit.model.trellis.step_cycles
    return count_evaluations(fit.parameters) * (_EVALUATION_OVERHEAD_CYCLES + forward_cycles)


def _find_symbols(model: HMM) -> dict[str, tuple[Hashable, ...]]:
    parts: dict[Any, Any] = getattr(model.emissions, "columns", {None: model.emissions})
    return {
        "probabilities" if key is None else f"{key}: probabilities": part.symbols
        for key, part in parts.items()
        if getattr(part, "symbols", None)
    }


def _get_estimates(model: Any) -> dict[str, FloatArray]:
    estimates = {"start": model.start_tables[0]}
    matrix = model.transitions
    if is_sparse(matrix) and model.size <= _MAX_DENSIFIED_STATES:
        matrix = matrix.toarray()
    if isinstance(matrix, np.ndarray):
        estimates["transitions"] = matrix
    elif isinstance(matrix, HigherOrder):
        estimates["transitions"] = np.moveaxis(matrix.table, -2, 0)
    for name, values in registry.get_displayed_parameters(model.emissions).items():
        estimates[name] = values if model.columns is None else values[model.columns]
    if getattr(model, "durations", None) is not None:
        estimates["expected duration"] = model.get_expected_durations()
    elif isinstance(matrix, np.ndarray) or is_sparse(matrix):
        with np.errstate(divide="ignore"):
            estimates["expected duration"] = 1 / np.maximum(1 - matrix.diagonal(), 0)
    return estimates


class _ParameterVector:
    """Maps a vector of the estimated parameters, transitions first, to a model near ``model``."""

    def __init__(self, backend: LocalEM, model: HMM) -> None:
        self._backend = backend
        self._estimator = backend.transition_estimator
        self._fits_emissions = "emissions" not in backend.options.fixed
        self.parameters = backend.get_parameters(model)

    def get_estimates(self, parameters: Any) -> dict[str, FloatArray]:
        """Return the displayed arrays."""
        estimates = _get_estimates(self._backend.make_model(parameters))
        return estimates | self._estimator.get_displayed_parameters(parameters.chain)

    def compute_errors(self, estimates: dict[str, FloatArray]) -> dict[str, FloatArray] | None:
        """Return the standard errors of ``estimates``, or None if they are not at a maximum."""
        chain, emissions, _ = self.parameters
        chain_vector = self._estimator.get_free_parameters(chain)
        emission_values = emissions.get_free_parameters().values() if self._fits_emissions else ()

        def make_parameters(vector: FloatArray) -> Any:
            chain_values, emission_values = np.split(vector, [len(chain_vector)])
            return self.parameters._replace(
                chain=self._estimator.with_free_parameters(chain, chain_values),
                emissions=emissions.with_free_parameters(emission_values)
                if len(emission_values)
                else emissions,
            )

        def compute_quantities(vector: FloatArray) -> FloatArray:
            return np.concatenate(
                list(self.get_estimates(make_parameters(vector)).values()), axis=None
            )

        errors = compute_standard_errors(
            lambda vector: self._backend.compute_log_likelihood(make_parameters(vector)),
            compute_quantities,
            np.array([*chain_vector, *emission_values]),
        )
        if errors is None:
            return None
        parts = np.split(errors, np.cumsum([values.size for values in estimates.values()])[:-1])
        errors_by_name = {
            name: part.reshape(values.shape)
            for (name, values), part in zip(estimates.items(), parts, strict=True)
        }
        min_probability = _MIN_EXPECTED_COUNT / self._backend.count_observations()
        for name in estimates.keys() & {"start", "transitions"}:
            errors_by_name[name][estimates[name] < min_probability] = np.nan
        return errors_by_name
