"""Small models and inputs for the tests of the commands."""

import numpy as np

import likeliest as lk

START = [0.6, 0.4]
TRANSITIONS = [[0.9, 0.1], [0.1, 0.9]]
STATES = ["low", "high"]
BASE_PROBABILITIES = [[0.49, 0.01, 0.01, 0.49], [0.01, 0.49, 0.49, 0.01]]
MODELS = {
    "gaussian": lk.HMM(START, TRANSITIONS, lk.Gaussian([0, 5], [1, 1]), states=STATES),
    "bivariate": lk.HMM(START, TRANSITIONS, lk.Gaussian([[0, 5], [5, 0]], 1), states=STATES),
    "integer names": lk.HMM(START, TRANSITIONS, lk.Gaussian([0, 5], [1, 1]), states=[1, 0]),
    "dna": lk.HMM(
        START, TRANSITIONS, lk.Categorical(BASE_PROBABILITIES, "ACGT"), states=["AT", "GC rich"]
    ),
    "categorical": lk.HMM(
        START, TRANSITIONS, lk.Categorical([[1, 0], [0, 1]], ["dry spell", "Rain"]), states=STATES
    ),
    "chain": lk.Chain([0, 0], np.zeros((2, 2)), states=STATES),
    "left to right": lk.HMM(
        [1, 0], [[0.5, 0.5], [0, 1]], lk.Categorical([[1, 0], [0, 1]]), states=["=f(a,b)", "-"]
    ),
}
TABLE = "day,level\nMon,0.5\nTue,\nWed,0.25\nThu,5.5\n"
# Midway between the two means of the "gaussian" model, where approximate methods differ.
AMBIGUOUS_VALUES = np.random.default_rng(0).normal(2.5, 0.5, 400).round(3)
AMBIGUOUS_TABLE = "\n".join(map(str, AMBIGUOUS_VALUES))
