"""A lower bound on exploitability, from responses that are trained or searched.

`target` plays games against the frozen policy, `responses` lists what is tried, and `search` tries
them, chooses one and scores it on fresh deals.
"""
