"""The forward-backward algorithm: likelihoods, posteriors and expected counts."""
