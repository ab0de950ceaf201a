"""Gene essentiality from transposon insertion counts, compatible with TRANSIT's HMM."""
