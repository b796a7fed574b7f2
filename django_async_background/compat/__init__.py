"""Every use of another library's internals.

Tests fail when one of these internals changes. They are in tests/compat/, unless they need a worker or a server.
"""
