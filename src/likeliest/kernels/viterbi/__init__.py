"""Max-plus kernels: forward passes, tracebacks and lookahead windows."""
