"""The files of forced alignment: scores, vocabularies, transcripts and output formats."""
