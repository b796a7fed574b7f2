"""Benchmarks beside other job queues, for Linux. `python -m benchmarks --help` lists them.

A *row* (rows/) compares *cases*; a case is one *system* (systems.py) with its workers and parameters. A *trial* is one
run of a case: a fresh process, folder and queue, in which a *probe* (probes/) drives the system through its *adapter*
(adapters/) and returns figures. The driver starts the trials in turn and never imports Django itself.
"""
