"""Assembly of the CDS lines of a GFF or GTF file into coding sequences."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import unquote

from likeliest.errors import InputError
from likeliest.io.genomics.gff import GROUP_KEY, Feature
from likeliest.io.genomics.records import CodingSequence, Interval

# Attribute keys are compared in lower case and without underscores, so that transcript_id also
# matches transcriptId.
# These keys name the transcript, protein or gene of a line, in order of preference.
_PARENT_KEYS = ("parent", "transcriptid", "transcript", "mrna", "proteinid", "geneid", "locustag")
# These distinguish several coding sequences of one parent.
_PRODUCT_KEYS = ("proteinid", "id")
# Without a parent, one of these usually groups the lines, but it may also name a single line.
_FALLBACK_KEYS = ("id", "name", "gene", "cds", "sequence", GROUP_KEY)
# A fallback key is rejected if more than this fraction of its groups are not complete codons.
# Separate exons give about 2/3, and partial genes account for the rest.
_MAX_OUT_OF_FRAME_FRACTION = 0.25
_CODON_LENGTH = 3


class Annotation(NamedTuple):
    """The distinct coding sequences of each record, and the names of the circular records."""

    coding_sequences: dict[str, list[CodingSequence]]
    circular_records: set[str]


class _Segment(NamedTuple):
    """One CDS line, with normalized attribute keys."""

    record_name: str
    strand: str
    interval: Interval
    attributes: dict[str, str]


type _Group = list[_Segment]


def assemble_annotation(features: Iterable[Feature]) -> Annotation:
    """Group the CDS lines among ``features`` by transcript.

    Raises:
        InputError: Some lines have no parent, and no attribute groups them into reading frames.
    """
    circular_records = set()
    groups_by_parent: dict[Hashable, _Group] = {}
    orphans: list[_Segment] = []
    for feature in features:
        if feature.attributes.get("Is_circular", "").lower() == "true":
            circular_records.add(unquote(feature.sequence_id))
        if feature.feature_type.upper() != "CDS":
            continue
        segment = _make_segment(feature)
        parent_key = next((key for key in _PARENT_KEYS if key in segment.attributes), None)
        if parent_key is None:
            orphans.append(segment)
            continue
        for parent in segment.attributes[parent_key].split(","):
            group_key = (segment.record_name, segment.strand, parent.strip())
            groups_by_parent.setdefault(group_key, []).append(segment)

    groups = [part for group in groups_by_parent.values() for part in _split_products(group)]
    if orphans:
        groups += _group_orphans(orphans)
    distinct: dict[str, dict[CodingSequence, None]] = {}
    for group in groups:
        distinct.setdefault(group[0].record_name, {})[_make_coding_sequence(group)] = None
    coding_sequences = {name: list(sequences) for name, sequences in distinct.items()}
    return Annotation(coding_sequences, circular_records)


def _make_segment(feature: Feature) -> _Segment:
    attributes = {
        key.lower().replace("_", ""): value for key, value in feature.attributes.items() if value
    }
    strand = "-" if feature.strand == "-" else "+"
    interval = (feature.start - 1, feature.end)
    return _Segment(unquote(feature.sequence_id), strand, interval, attributes)


def _make_coding_sequence(group: _Group) -> CodingSequence:
    return CodingSequence(group[0].strand, tuple(sorted({segment.interval for segment in group})))


def _group_by_attribute(segments: Iterable[_Segment], key: str | None) -> list[_Group]:
    """Group by record, strand and the value of ``key``. A segment without it is its own group."""
    groups: dict[Hashable, _Group] = {}
    for index, segment in enumerate(segments):
        value = index if key is None else segment.attributes.get(key, index)
        groups.setdefault((segment.record_name, segment.strand, value), []).append(segment)
    return list(groups.values())


def _split_products(group: _Group) -> list[_Group]:
    """Split the lines of one parent into its coding sequences, of which there is usually one.

    GFF3 prescribes one ID for all lines of a coding sequence, but many files give each line its
    own. IDs therefore separate coding sequences only if one of them covers several intervals, or
    if the lines overlap and so cannot form one coding sequence.
    """
    for key in _PRODUCT_KEYS:
        if not all(key in segment.attributes for segment in group):
            continue
        parts = _group_by_attribute(group, key)
        if len(parts) == 1:
            continue
        has_spliced_part = any(len(_make_coding_sequence(part).exons) > 1 for part in parts)
        exon_pairs = pairwise(_make_coding_sequence(group).exons)
        has_overlap = any(following[0] < previous[1] for previous, following in exon_pairs)
        if key != "id" or has_spliced_part or has_overlap:
            return parts
    return [group]


def _group_orphans(segments: Sequence[_Segment]) -> list[_Group]:
    """Group lines without a parent by the first attribute that gives complete reading frames.

    The candidates are ``_FALLBACK_KEYS``, then no key (every gene has one exon), and then any
    other attribute that all of the lines have.
    """
    known_keys = [
        key for key in _FALLBACK_KEYS if any(key in segment.attributes for segment in segments)
    ]
    other_keys = [
        key
        for key in segments[0].attributes
        if key not in known_keys and all(key in segment.attributes for segment in segments)
    ]
    for key in (*known_keys, None, *other_keys):
        groups = _group_by_attribute(segments, key)
        lengths = (_make_coding_sequence(group).coding_length for group in groups)
        out_of_frame_count = sum(length % _CODON_LENGTH != 0 for length in lengths)
        if out_of_frame_count <= _MAX_OUT_OF_FRAME_FRACTION * len(groups):
            return groups
    first = segments[0]
    raise InputError(
        f"cannot group {len(segments):,} CDS lines into transcripts, starting with "
        f"{first.record_name}:{first.interval[0] + 1}-{first.interval[1]}: no attribute joins "
        "them into complete codons; add a Parent or transcript_id attribute"
    )
