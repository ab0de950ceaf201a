"""The ``likeliest`` command.

Each command's module declares its options and imports NumPy, Numba and the engine with ``lazy``, so
that ``likeliest --help`` starts quickly. Classes that need the engine when they are defined are in
separate modules, such as ``decode_job``.
"""
