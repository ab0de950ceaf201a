"""Covariates on transitions and explicit durations, beside R's depmixS4 and mhsmm.

The R peers run if ``Rscript`` is on the path and has the package. Each stays in one process with
its data loaded, so that only the computation is timed.
"""

import copy
import shutil
import subprocess
import tempfile
import weakref
from functools import partial
from pathlib import Path

import numpy as np

import likeliest as lk
from benchmarks.cases import Case, Peer

ITERATION_COUNT = 5
_RANDOM_SEED = 0
# depmixS4 takes seconds for each iteration on more steps than this.
_MAX_DEPMIX_STEPS = 20_000

_R_SERVER = """
suppressMessages(library({package}))
data <- read.table("{path}")
states <- {state_count}
iterations <- {iteration_count}
{setup}
requests <- file("stdin", "r")
while (length(readLines(requests, 1))) {{
  capture.output(result <- suppressMessages({call}))
  cat(format(result, digits = 12), "\\n")
  flush(stdout())
}}
"""
# Its covariates of step t set the transition out of step t.
_DEPMIX_SETUP = """
data[-nrow(data), 2:3] <- data[-1, 2:3]
model <- depmix(V1 ~ 1, data, states, ~ V2 + V3, ntimes = rep({length}, nrow(data) / {length}),
                respstart = c(rbind(3 * (1:states - 1), 1)))
control <- em.control(maxit = iterations - 1, tol = 1e-300, random.start = FALSE)
"""
_DEPMIX_FIT = "c(logLik(fit(model, emcontrol = control, verbose = FALSE)))"
_MHSMM_SETUP = """
model <- hsmmspec(rep(1 / states, states), (1 - diag(states)) / (states - 1),
                  list(mu = 3 * (1:states - 1), sigma = rep(1, states)),
                  list(d = matrix(1 / {limit}, {limit}, states), type = "nonparametric"),
                  dnorm.hsmm)
sequences <- structure(list(x = data$V1, N = nrow(data)), class = "hsmm.data")
"""
_MHSMM_FIT = "tail(hsmmfit(sequences, model, mstep.norm, {limit}, iterations)$loglik, 1)"
_MHSMM_DECODE = "tabulate(predict(model, sequences, M = {limit})$s, states)"


class RPeer:
    """An R process that evaluates ``call`` on request, and returns its numbers."""

    def __init__(self, package, columns, state_count, setup, call):
        directory = Path(tempfile.mkdtemp())
        weakref.finalize(self, shutil.rmtree, directory)
        np.savetxt(directory / "data.txt", np.column_stack(columns))
        script = _R_SERVER.format(
            package=package,
            path=(directory / "data.txt").as_posix(),
            state_count=state_count,
            iteration_count=ITERATION_COUNT,
            setup=setup,
            call=call,
        )
        (directory / "server.R").write_text(script)
        command = ["Rscript", directory / "server.R"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, text=True, bufsize=1, **pipes)
        weakref.finalize(self, self._process.communicate)

    def __call__(self):
        self._process.stdin.write("\n")
        return np.array(self._process.stdout.readline().split(), float)


def has_r_package(name):
    if not shutil.which("Rscript"):
        return False
    command = ["Rscript", "-e", f"library({name})"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def make_emissions(state_count):
    return lk.Gaussian(3 * np.arange(state_count), np.ones(state_count))


def fit_model(model, observations, options, thread_count):
    result = lk.fit(model, observations, ITERATION_COUNT, 0, thread_count, start="mle", **options)
    return np.array([result.log_likelihood])


def make_covariate_case(state_count, sequence_count, length):
    random = np.random.default_rng(_RANDOM_SEED)
    step_count = sequence_count * length
    covariates = random.normal(size=(step_count, 2))
    start = np.full(state_count, 1 / state_count)
    matrix = 0.8 * np.eye(state_count) + 0.2 / state_count
    coefficients = random.normal(0, 0.3, (2, state_count, state_count))
    plain = lk.HMM(start, matrix, make_emissions(state_count))
    truth = copy.replace(plain, transitions=lk.LogitTransitions(np.log(matrix), coefficients))
    observations = lk.sample(truth, step_count, random, covariates=covariates).observations
    initial = copy.replace(truth, transitions=lk.LogitTransitions(np.log(matrix), 0 * coefficients))
    options = {"lengths": [length] * sequence_count}

    def make_peers():
        check = partial(np.testing.assert_allclose, rtol=0.02)
        run_plain = partial(fit_model, plain, observations, options, 1)
        peers = {"our Gaussian without covariates": Peer(run_plain, check)}
        if step_count <= _MAX_DEPMIX_STEPS and has_r_package("depmixS4"):
            setup = _DEPMIX_SETUP.format(length=length)
            run = RPeer("depmixS4", [observations, covariates], state_count, setup, _DEPMIX_FIT)
            peers["depmixS4"] = Peer(run, check)
        return peers

    run = partial(fit_model, initial, observations, options | {"covariates": covariates})
    return Case(step_count * ITERATION_COUNT, run, make_peers)


def count_decoded_states(model, observations, thread_count):
    return np.bincount(lk.decode(model, observations, thread_count).states, minlength=model.size)


def make_duration_case(state_count, limit, step_count, *, fits):
    model = lk.HSMM(
        np.full(state_count, 1 / state_count),
        (1 - np.eye(state_count)) / (state_count - 1),
        make_emissions(state_count),
        np.full((state_count, limit), 1 / limit),
    )
    observations = lk.sample(model, step_count, _RANDOM_SEED).observations

    def make_peers():
        # mhsmm's decoded path scores far below the optimum, so its state counts agree only roughly.
        check = partial(np.testing.assert_allclose, rtol=0.02 if fits else 0.25)
        if not has_r_package("mhsmm"):
            return {"ours, without a peer": Peer(partial(run, 1), check)}
        setup = _MHSMM_SETUP.format(limit=limit)
        call = (_MHSMM_FIT if fits else _MHSMM_DECODE).format(limit=limit)
        return {"mhsmm": Peer(RPeer("mhsmm", [observations], state_count, setup, call), check)}

    if fits:
        run = partial(fit_model, model, observations, {})
    else:
        run = partial(count_decoded_states, model, observations)
    return Case(step_count * (ITERATION_COUNT if fits else 1), run, make_peers)


def make_suite():
    decode_case = partial(make_duration_case, fits=False)
    fit_case = partial(make_duration_case, fits=True)
    return {
        "two covariates, 2 states, 4 x 200 steps": partial(make_covariate_case, 2, 4, 200),
        "two covariates, 3 states, 50 x 100 steps": partial(make_covariate_case, 3, 50, 100),
        "two covariates, 2 states, 100,000 steps": partial(make_covariate_case, 2, 1, 100_000),
        "two covariates, 4 states, 100,000 steps": partial(make_covariate_case, 4, 1, 100_000),
        "two covariates, 4 states, 1,000 x 100 steps": partial(make_covariate_case, 4, 1000, 100),
        "two covariates, 8 states, 100,000 steps": partial(make_covariate_case, 8, 1, 100_000),
        "decode durations to 50, 3 states": partial(decode_case, 3, 50, 50_000),
        "decode durations to 400, 3 states": partial(decode_case, 3, 400, 20_000),
        "decode durations to 50, 10 states": partial(decode_case, 10, 50, 20_000),
        "fit durations to 50, 3 states": partial(fit_case, 3, 50, 20_000),
        "fit durations to 200, 3 states": partial(fit_case, 3, 200, 10_000),
    }
