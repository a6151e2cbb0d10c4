"""NFSP, and DQN as its best response alone.

`definition` is the algorithm, in torch, and the place to start. `kernel` is the same, compiled.
"""
