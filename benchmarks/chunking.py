"""CoNLL-2000 chunking: the sentences, standard features, and the F1 score."""

import gzip

lazy import pycrfsuite

# Half-open ranges within a window of five tokens that is centred on the current one.
_WORD_SPANS = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (1, 3), (2, 4)]
_TAG_SPANS = [(start, start + length) for length in (1, 2, 3) for start in range(6 - length)]


def read_sentences(path):
    """Read each sentence's rows of word, part of speech and chunk tag."""
    with gzip.open(path, "rt") as file:
        blocks = file.read().split("\n\n")
    return [[line.split() for line in block.splitlines()] for block in blocks if block.strip()]


def extract_features(rows):
    """List the words and parts of speech within two steps, alone and in pairs and triples."""
    words, tags = (["<s>"] * 2 + [row[field] for row in rows] + ["</s>"] * 2 for field in (0, 1))
    templates = [("w", words, *span) for span in _WORD_SPANS]
    templates += [("p", tags, *span) for span in _TAG_SPANS]
    return [
        [
            f"{prefix}{start}{stop}:{'|'.join(tokens[step + start : step + stop])}"
            for prefix, tokens, start, stop in templates
        ]
        for step in range(len(rows))
    ]


def read_task(path):
    """Return the features and the labels of each sentence."""
    sentences = read_sentences(path)
    return list(map(extract_features, sentences)), [[row[2] for row in rows] for rows in sentences]


def _iterate_chunks(sentences):
    for sentence_index, tags in enumerate(sentences):
        start = None
        for step, tag in enumerate([*tags, "O"]):
            if start is not None and tag != f"I-{tags[start][2:]}":
                yield sentence_index, start, step, tags[start][2:]
                start = None
            if start is None and tag != "O":
                start = step


def compute_f1(predicted_tags, true_tags):
    """Compute the F1 score over complete chunks, in percent."""
    predicted_chunks = set(_iterate_chunks(predicted_tags))
    true_chunks = set(_iterate_chunks(true_tags))
    return 200 * len(predicted_chunks & true_chunks) / (len(predicted_chunks) + len(true_chunks))


def train_crfsuite(features, labels, path, **settings):
    """Train with our parameters: every pair of labels, and every observed feature and label."""
    parameters = {"feature.possible_transitions": True, **settings}
    trainer = pycrfsuite.Trainer(verbose=False, params=parameters)
    for sentence_features, sentence_labels in zip(features, labels, strict=True):
        trainer.append(sentence_features, sentence_labels)
    trainer.train(str(path))
    tagger = pycrfsuite.Tagger()
    tagger.open(str(path))
    return tagger, trainer
