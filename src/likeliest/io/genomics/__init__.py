"""FASTA, wiggle, GFF and GenBank readers."""
