"""Trainers of a policy network on any game: PPO, TRPO and DAgger.

`training` is the loop, `actor_critic` the advantages and the critic, and `ppo`, `trpo` and `dagger`
each hold one update.
"""
