"""Parameter estimation and sampling."""
