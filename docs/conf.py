"""Sphinx configuration. Build the manual with ``sphinx-build -W docs build/manual``."""

import likeliest

project = "likeliest"
release = likeliest.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
smartquotes = False  # It would turn the two hyphens of an option into a dash.

autodoc_member_order = "groupwise"
autodoc_typehints = "none"
napoleon_use_ivar = True


def skip_generated_method(app, kind, name, member, is_skipped, options):
    """Omit the methods that scikit-learn generates, whose docstrings link into its own manual."""
    return True if name.startswith("set_") and name.endswith("_request") else None


def setup(app):
    app.connect("autodoc-skip-member", skip_generated_method)
