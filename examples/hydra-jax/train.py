"""REINFORCE on CartPole, for all seeds at once. Try: python train.py seeds=[1,2,3]

Nothing here knows of evalkit. The trainer writes to Hydra's run folder, and resumes from there.
"""

from functools import partial
from pathlib import Path

import hydra
import jax
import jax.numpy as jnp
import numpy as np
from hydra.core.hydra_config import HydraConfig


def move(state, action):
    """Advance the cart and pole of Barto, Sutton and Anderson (1983) by 20 ms."""
    _, speed, angle, spin = state
    push = (jnp.where(action, 10.0, -10.0) + 0.05 * spin**2 * jnp.sin(angle)) / 1.1
    turn = (9.8 * jnp.sin(angle) - jnp.cos(angle) * push) / (2 / 3 - jnp.cos(angle) ** 2 / 22)
    return state + 0.02 * jnp.array([speed, push - turn * jnp.cos(angle) / 22, spin, turn])


def logit(weights, state):
    return jnp.tanh(state @ weights["inner"]) @ weights["outer"]


def episode(config, weights, key):
    """Return an episode's states, actions and rewards. The reward is 0 once the pole has fallen."""

    def step(carry, key):
        state, is_up = carry
        action = jax.random.bernoulli(key, jax.nn.sigmoid(logit(weights, state)))
        after = jnp.where(is_up, move(state, action), state)
        stays_up = is_up & (jnp.abs(after[0]) < 2.4) & (jnp.abs(after[2]) < 0.21)
        return (after, stays_up), (state, action, is_up.astype(float))

    first, later = jax.random.split(key)
    start = jax.random.uniform(first, (4,), minval=-0.05, maxval=0.05)
    return jax.lax.scan(step, (start, True), jax.random.split(later, config.horizon))[1]


def update(config, weights, key):
    keys = jax.random.split(key, config.episodes)
    states, actions, rewards = jax.vmap(partial(episode, config, weights))(keys)
    ahead = jnp.arange(config.horizon)[:, None] - jnp.arange(config.horizon)
    returns = rewards @ jnp.where(ahead >= 0, config.discount**ahead, 0)
    if config.baseline:
        returns -= (returns * rewards).sum() / rewards.sum()

    def objective(weights):
        chosen = jax.nn.log_sigmoid(jnp.where(actions, 1, -1) * logit(weights, states))
        return (chosen * returns * rewards).sum() / rewards.sum()

    gradient = jax.grad(objective)(weights)
    weights = jax.tree.map(lambda w, g: w + config.learning_rate * g, weights, gradient)
    return weights, rewards.sum(axis=1).mean()


def initial(config, seed):
    inner = jax.random.normal(jax.random.key(seed), (4, config.hidden))
    return {"inner": inner, "outer": jnp.zeros(config.hidden)}


def stretch(config, weights, seed, done):
    """Make `log_every` updates after the first `done`. Return the weights and the last return."""
    numbers = done + 1 + jnp.arange(config.log_every)
    keys = jax.vmap(partial(jax.random.fold_in, jax.random.key(seed)))(numbers)
    weights, returns = jax.lax.scan(partial(update, config), weights, keys)
    return weights, returns[-1]


@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(config):
    out, seeds = Path(HydraConfig.get().runtime.output_dir), jnp.array(list(config.seeds))
    if (out / "checkpoint.npz").exists():
        weights = dict(np.load(out / "checkpoint.npz"))
        log = list(weights.pop("log"))
    else:
        weights, log = jax.vmap(partial(initial, config))(seeds), []
    advance = jax.jit(jax.vmap(partial(stretch, config), in_axes=(0, 0, None)))
    while (done := len(log) * config.log_every) < config.updates:
        weights, returns = advance(weights, seeds, done)
        log.append(np.asarray(returns))
        np.savez(out / "unfinished.npz", log=log, **weights)
        (out / "unfinished.npz").replace(out / "checkpoint.npz")
    lines = (
        f"{seed},{number * config.log_every},{value}\n"
        for number, returns in enumerate(log, 1)
        for seed, value in zip(config.seeds, returns, strict=True)
    )
    (out / "metrics.csv").write_text("seed,step,return\n" + "".join(lines))


if __name__ == "__main__":
    main()
