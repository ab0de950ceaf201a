"""The English Web Treebank, and the tagger's features for a peer. This imports none of our code."""

import gzip
import re
import string
from functools import cache

_CHARACTER_CLASSES = str.maketrans(
    string.ascii_letters + string.digits, "a" * 26 + "A" * 26 + "9" * 10
)


def read_treebank(directory, split):
    """Return the words and the universal tags of each sentence."""
    text = gzip.decompress((directory / f"en_ewt-ud-{split}.conllu.gz").read_bytes()).decode()
    sentences = [
        [line.split("\t") for line in block.split("\n") if line.partition("\t")[0].isdigit()]
        for block in text.strip().split("\n\n")
    ]
    return tuple([[row[field] for row in rows] for rows in sentences] for field in (1, 3))


@cache
def _get_shape(word):
    return re.sub(r"(.)(?=\1)", "", word.translate(_CHARACTER_CLASSES))[:6]


def extract_word_features(words):
    """Spell out our tagger's features, as a user of python-crfsuite would."""
    lower = ["", "", *map(str.lower, words), ""]
    shapes = ["", "", *map(_get_shape, words), ""]
    windows = zip(lower[1:], lower[2:], lower[3:], strict=False)
    return [
        [
            "bias", "w=" + word, "h=" + shapes[step], "--w=" + lower[step - 2],
            "s1=" + word[-1:], "s2=" + word[-2:], "s3=" + word[-3:], "s4=" + word[-4:],
            "p1=" + word[:1], "p2=" + word[:2], "p3=" + word[:3],
            "-w=" + left, "-h=" + shapes[step - 1], "-s2=" + left[-2:], "-s3=" + left[-3:],
            "+w=" + right, "+h=" + shapes[step + 1], "+s2=" + right[-2:], "+s3=" + right[-3:],
        ]
        for step, (left, word, right) in enumerate(windows, 2)
    ]  # fmt: skip
