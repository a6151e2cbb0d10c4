"""What a plan can set for PPO, MMD, TRPO and DAgger. Nothing here needs torch."""

from typing import Annotated, Literal

from pydantic import Field, field_validator, model_validator

from evalkit import Settings
from evalkit_trainers.rewards import Reward
from evalkit_trainers.settings import Count, Layers, Rate, Share

Weight = Annotated[float, Field(ge=0)]
Size = Annotated[int, Field(ge=2, le=10**6)]
Passes = Annotated[int, Field(ge=1, le=1000)]

#: Networks that read an observation cell by cell, with the same weights for every cell.
CELLWISE = ("conv", "set", "attention")


class NetworkSettings(Settings):
    kind: Literal["mlp", "recurrent", "conv", "set", "attention"] = "mlp"
    layers: Layers = Field(default_factory=lambda: [256, 128])
    activation: Literal["tanh", "relu"] = "tanh"
    #: An embedding is learned first, by an autoencoder on random play, and then frozen.
    #: An information state is all that the seat knows, history included.
    input: Literal["raw", "embedding", "information_state"] = "raw"
    embedding_size: int = Field(default=64, ge=1, le=2048)

    @model_validator(mode="after")
    def _fits(self) -> "NetworkSettings":
        if self.kind in CELLWISE and self.input != "raw":
            raise ValueError(f'"{self.kind}" reads cells, which "{self.input}" lacks: use "mlp"')
        if self.kind in ("set", "attention") and len(self.layers) < 2:
            raise ValueError(f'"{self.kind}" needs two layers for its cells to see one another')
        return self


class StepReward(Reward):
    """A weighted sum, earned from each of a seat's decisions to its next."""

    payoff: float = 1.0
    win: float = 0.0
    loss: float = 0.0
    #: Paid for every decision; negative for a charge.
    decision: float = 0.0
    #: Weights of the game's own `reward_terms`, paid as they happen.
    terms: dict[str, float] = Field(default_factory=dict)
    #: Weights of terms that are summed over a phase, and shared equally among the seat's decisions
    #: in it.
    shared: dict[str, float] = Field(default_factory=dict)
    #: Like `terms`, but the weights fall linearly to zero by the share `fade_until` of the run.
    fading: dict[str, float] = Field(default_factory=dict)
    fade_until: float = Field(default=0.5, gt=0, le=1)
    #: Divide by the standard deviation of all the discounted returns so far.
    normalise: bool = False


class Pool(Settings):
    """The learner's past selves."""

    every: Count = 100_000
    size: int = Field(default=20, ge=1, le=200)
    #: Prioritised fictitious self-play meets a member in proportion to (1 − score against it)².
    sampling: Literal["uniform", "pfsp"] = "uniform"


class KeepBest(Settings):
    """Checkpoints hold the best network so far, judged on deals that nothing else uses."""

    every: Count = 200_000
    deals: int = Field(default=500, ge=1, le=10**5)
    #: A player, or "best" for a contest with the network kept so far.
    opponent: str = "best"


class PolicyNetworkSettings(Settings):
    #: The learner's decisions. A move with no alternative is not one.
    steps: Count = 2_000_000
    checkpoint_every: Count = 500_000
    #: About how many steps are played, in whole games, between updates.
    rollout_steps: Size = 16_384
    network: NetworkSettings = NetworkSettings()
    #: "self", "pool", a player's name, or a list of stages. A stage gives a weight to some of
    #: those. Every stage but the last also has ``until``, the share of the run at which it ends.
    opponents: str | Annotated[list[dict[str, Weight]], Field(min_length=1)] = "random"
    pool: Pool = Pool()
    #: A policy file whose network is the starting point.
    warm_start: str | None = None
    keep_best: KeepBest | None = None
    #: How a checkpoint plays. In training, actions are always sampled.
    play: Literal["sample", "greedy"] = "sample"
    learning_rate: Rate = 3e-4
    #: Whether the learning rate falls linearly to zero over the run.
    anneal: bool = False
    batch_size: Size = 512
    epochs: Passes = 4
    max_grad_norm: Rate = 0.5

    @field_validator("opponents")
    @classmethod
    def _in_order(cls, stages: str | list[dict[str, float]]) -> str | list[dict[str, float]]:
        if isinstance(stages, str):
            return stages
        ends = [0.0, *(stage.get("until", 1.0) for stage in stages)]
        if ends != sorted(set(ends)) or ends[-1] != 1:
            raise ValueError('"until" must rise between 0 and 1; leave it out of the last stage')
        if not all(any(v for k, v in stage.items() if k != "until") for stage in stages):
            raise ValueError("every stage needs an opponent with a weight above 0")
        return stages

    @property
    def stages(self) -> list[dict[str, float]]:
        return [{self.opponents: 1.0}] if isinstance(self.opponents, str) else self.opponents

    @property
    def fixed_opponents(self) -> list[str]:
        return sorted({name for stage in self.stages for name in stage} - {"until", "self", "pool"})

    @property
    def players(self) -> list[str]:
        """Every fixed player that takes part."""
        opponent = self.keep_best.opponent if self.keep_best else "best"
        return self.fixed_opponents + ([] if opponent == "best" else [opponent])


class ActorCriticSettings(PolicyNetworkSettings):
    reward: StepReward = StepReward()
    discount: Share = 0.99
    gae_lambda: Share = 0.95
    entropy: Weight = 0.0


class PPOSettings(ActorCriticSettings):
    clip: Rate = 0.2
    #: The two round differently. A plan that names neither gets "kernel" wherever it fits.
    backend: Literal["torch", "kernel"] = "torch"

    @property
    def fits_kernel(self) -> bool:
        return self.network.kind == "mlp" and self.network.input != "embedding"

    @model_validator(mode="after")
    def _kernel_fits(self) -> "PPOSettings":
        if self.backend == "kernel" and not self.fits_kernel:
            raise ValueError('backend = "kernel" is for the network "mlp", with no embedding')
        return self


class MMDSettings(PPOSettings):
    """The settings of magnetic mirror descent, in which `entropy` is the magnet's temperature."""

    opponents: str | Annotated[list[dict[str, Weight]], Field(min_length=1)] = "self"
    #: Advantages are standardised, so this is in their standard deviations.
    entropy: Weight = 0.05
    #: If given, the temperature moves linearly from `entropy` to this over the run.
    final_entropy: Weight | None = None
    #: The weight of the KL divergence from the policy that played the rollout.
    kl: Weight = 0.05
    discount: Share = 1.0


class TRPOSettings(ActorCriticSettings):
    """The settings of TRPO, in which `learning_rate`, `batch_size` and `epochs` are the
    critic's."""

    learning_rate: Rate = 1e-3
    max_kl: Rate = 0.01
    cg_steps: Passes = 15
    cg_damping: Rate = 0.1
    #: The share of a rollout on which the Fisher matrix is estimated.
    fisher_share: float = Field(default=0.1, gt=0, le=1)


class DAggerSettings(PolicyNetworkSettings):
    teacher: str = "expert"
    #: The teacher's share of the moves falls linearly from 1, and reaches 0 at this share of the
    #: run.
    teacher_until: Share = 0.3
    #: How many of the latest labelled decisions are kept.
    capacity: Size = 200_000
    learning_rate: Rate = 1e-3

    @property
    def players(self) -> list[str]:
        return [*super().players, self.teacher]
