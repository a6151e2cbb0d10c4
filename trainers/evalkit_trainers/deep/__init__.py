"""Trainers of a policy network on any game: PPO, TRPO and DAgger."""
