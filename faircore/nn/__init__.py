"""Sparse operations, layers and losses. Training loops are in `faircore.methods`.

Shapes use n for nodes, E for directed edges, d for features, K for groups, C for channels and w for the
width of a channel. Names of parameters, buffers and submodules are the keys of saved models.
"""
