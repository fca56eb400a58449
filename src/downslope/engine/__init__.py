"""Compilation and its cache, vector code, the matrix product, plans, threads and random numbers.

The engine knows nothing of networks. It is the only place that sees LLVM or an address.
"""
