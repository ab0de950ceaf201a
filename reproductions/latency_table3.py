"""Table 3 of the latency paper: tagging the Brown corpus with 12 universal tags, on five splits."""

import argparse
import re
import zipfile
from itertools import chain
from pathlib import Path

import numpy as np

import likeliest as lk
from benchmarks.report import Table

# The paper's log-probability and accuracy for each method; None is exact decoding.
PAPER_RESULTS = {
    None: ("-117.29", "97.4"),
    **{lk.PeekSearch(1, beams=width): ("-117.40", "97.0") for width in (None, 3)},
    **{lk.PeekSearch(2, beams=width): ("-117.34", "97.2") for width in (None, 3)},
    **{lk.PeekSearch(3, beams=width): ("-117.33", "97.3") for width in (None, 3)},
    **{lk.Steered(latency): ("", "") for latency in (1, 2, 3)},
}


def read_brown(directory):
    """Read each sentence's words and universal tags."""
    universal_tags = dict(map(str.split, (directory / "en-brown.map").read_text().splitlines()))
    with zipfile.ZipFile(directory / "brown.zip") as archive:
        names = sorted(filter(re.compile(r"brown/c[a-r]\d\d").fullmatch, archive.namelist()))
        lines = [line for name in names for line in archive.read(name).decode().splitlines()]
    sentences = []
    for tokens in filter(None, map(str.split, lines)):
        words, _, tags = zip(*(token.rpartition("/") for token in tokens), strict=True)
        sentences.append((list(words), [universal_tags[tag.upper()] for tag in tags]))
    return sentences


def evaluate_split(sentences, seed):
    """Evaluate each method on the test sentences whose words all occur in the training set."""
    order = np.random.default_rng(seed).permutation(len(sentences))
    training_set, test_set = (
        [sentences[index] for index in part] for part in np.split(order, [len(order) * 4 // 5])
    )
    words, tags = zip(*training_set, strict=True)
    model = lk.fit_hmm(words, emissions="categorical", labels=tags, smoothing=0).model
    vocabulary = set(model.emissions.symbols)
    words, tags = zip(*(pair for pair in test_set if vocabulary.issuperset(pair[0])), strict=True)
    true_states = np.array([model.states.index(tag) for tag in chain(*tags)])
    results = []
    for method in PAPER_RESULTS:
        paths = lk.decode_many(model, words, method=method, on_impossible="restart")
        accuracy = 100 * np.mean(paths.joined() == true_states)
        results.append((paths.scores.mean(), accuracy, sum(bool(path.breaks) for path in paths)))
    return results


def describe_method(method):
    if method is None:
        return "", "Viterbi"
    if isinstance(method, lk.Steered):
        return method.latency, "Steered"
    return method.latency, f"Peek Search, {method.beams} beams" if method.beams else "Peek Search"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds brown.zip and en-brown.map")
    sentences = read_brown(parser.parse_args().directory)
    results = np.array([evaluate_split(sentences, seed) for seed in range(5)])
    columns = "Log-probability", "The paper's", "Accuracy, %", "The paper's"
    table = Table("table-3", "Latency", "Method", *columns)
    statistics = zip(PAPER_RESULTS.items(), results.mean(0), results.std(0, ddof=1), strict=True)
    for (method, (paper_score, paper_accuracy)), means, deviations in statistics:
        score, accuracy = (f"{means[index]:.2f} ± {deviations[index]:.2f}" for index in range(2))
        table.add_row(*describe_method(method), score, paper_score, accuracy, paper_accuracy)
    print(f"\nAt most {results[..., 2].max():.0f} sentences of a split had no path, and restarted.")


if __name__ == "__main__":
    main()
