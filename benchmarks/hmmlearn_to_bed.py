"""The fastest hmmlearn script for FASTA to BED: python hmmlearn_to_bed.py MODEL FASTA.gz

hmmlearn has no emissions that depend on the previous base, so the standard way is a state for each
pair of a state and a base. A subclass that looks the pairs of bases up is much faster than that.
"""

import gzip
import json
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
from hmmlearn.base import BaseHMM

model = json.loads(Path(sys.argv[1]).read_text())
scores = np.log(model["emissions"]["probabilities"]).reshape(-1, 16).T.copy()


class PairHMM(BaseHMM):
    def _compute_log_likelihood(self, pairs):
        return scores.take(pairs[:, 0], axis=0)


hmm = PairHMM(len(model["start"]))
hmm.startprob_, hmm.transmat_ = np.array(model["start"]), np.array(model["transitions"])
for record in gzip.decompress(Path(sys.argv[2]).read_bytes()).split(b">")[1:]:
    title, _, text = record.partition(b"\n")
    codes = text.translate(bytes.maketrans(b"ACGTacgt", bytes(range(4)) * 2), b"\n")
    bases = np.frombuffer(codes, np.uint8)
    states = hmm.predict((4 * np.roll(bases, 1) + bases)[:, None])
    offsets = [0, *(np.flatnonzero(np.diff(states)) + 1).tolist(), len(states)]
    for start, stop in pairwise(offsets):
        print(title.split()[0].decode(), start, stop, model["states"][states[start]], sep="\t")
