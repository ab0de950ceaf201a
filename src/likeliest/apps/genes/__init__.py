"""Finding protein-coding genes in DNA."""
