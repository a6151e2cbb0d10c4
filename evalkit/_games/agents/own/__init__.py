"""Adapters for the agents that users bring, about which nothing is assumed."""
