"""A learned embedding of observations: the first half of an autoencoder."""

import numpy as np
import torch
from torch import nn

from evalkit import Run, load_player
from evalkit_trainers.policy_gradient.networks import MLP
from evalkit_trainers.policy_gradient.rollout import roll_out

GAMES, UPDATES, BATCH_SIZE = 300, 500, 256


def fit_embedding(network: MLP, run: Run) -> None:
    """Train the embedding to rebuild the observations of random play, by least squares."""
    game, encoder, rng = network.game, network.embedding, run.generator("embedding")
    assert encoder is not None
    random = load_player(game, "random")
    deals = run.deals("embedding", count=GAMES)
    seen = roll_out(game, (random, random), deals, np.zeros(GAMES, np.int8), np.ones(GAMES, bool))
    (observations,) = network.read(game.observe(seen.states))
    decoder = nn.Parameter(torch.zeros_like(encoder.weight))
    mean = observations.mean(0)
    adam = torch.optim.Adam([*encoder.requires_grad_(True).parameters(), decoder], 1e-2)
    for _ in range(UPDATES):
        sample = observations[rng.integers(len(observations), size=BATCH_SIZE)]
        adam.zero_grad()
        (encoder(sample).tanh() @ decoder + mean - sample).square().mean().backward()
        adam.step()
    adam.zero_grad()
    encoder.requires_grad_(False)
