"""Trainers of a policy network on any game: PPO, MMD, TRPO and DAgger.

`training` is the loop, `actor_critic` the advantages and the critic, and `ppo`, `mmd`, `trpo` and
`dagger` each hold one update.
"""
