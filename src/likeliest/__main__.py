"""``python -m likeliest``."""

from likeliest.cli.main import main

main()
