"""Seven published fairness methods, on the shared backbone and training loop.

Each class lists its main departures from its paper. docs/baselines.md lists all of them.
"""
