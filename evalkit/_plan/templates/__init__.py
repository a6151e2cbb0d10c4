"""What `init` writes: ``NAME.toml`` for each template."""

TEMPLATES = ("starter", "tuned", "ablation", "sweep", "own-trainer")
