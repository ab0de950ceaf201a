"""Make cpg-islands.json: python examples/fit_cpg_islands.py OUTPUT FASTA...

A base counts as island if it is the middle of 500 bases with at least 60% G+C and at least 0.7
of the CG pairs that their G and C would lead one to expect; as GC-rich if they have at least 50%
G+C otherwise; and else as background. A state's emissions are the frequencies of each base after
each other one in its bases. The GC-rich state keeps Alu repeats from being called islands.
"""

import sys

import numpy as np
from xopen import xopen

import likeliest as lk

WINDOW = 500


def average_over_window(flags):
    return np.convolve(flags, np.ones(WINDOW) / WINDOW, "same")


counts = np.zeros((3, 4, 4))
for path in sys.argv[2:]:
    with xopen(path) as file:
        text = "".join(line.strip().upper() for line in file if not line.startswith(">"))
    bases = np.array(["ACGT".index(letter) for letter in text])
    before = bases[:-1]
    after = bases[1:]
    c = average_over_window(after == 1)
    g = average_over_window(after == 2)
    pairs = average_over_window((before == 1) & (after == 2))
    states = np.select([(c + g >= 0.6) & (pairs >= 0.7 * c * g), c + g >= 0.5], [2, 1])
    np.add.at(counts, (states, before, after), 1)

emissions = lk.Categorical((counts / counts.sum(axis=2, keepdims=True)).round(4), "ACGT")
transitions = [[0.999899, 0.0001, 0.000001], [0.000999, 0.999, 0.000001], [0.0005, 0.0005, 0.999]]
model = lk.HMM(
    [0.9, 0.09, 0.01], transitions, emissions, states=["background", "gc-rich", "island"]
)
lk.save(model, sys.argv[1], description="CpG islands in human DNA; see examples/README.md")
