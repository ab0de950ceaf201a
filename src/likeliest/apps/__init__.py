"""Gene finding, tagging and Tn-Seq analysis, built on the public decoding interface."""
