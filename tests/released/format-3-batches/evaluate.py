import pathlib, random, sys

arm, seed, out = sys.argv[1:]
noise, chance = random.Random(arm + seed), {"old": 0.2, "new": 0.8}[arm]
lines = [f"q{item},{n},{int(noise.random() < chance)}" for item in range(30) for n in range(2)]
pathlib.Path(out, "metrics.csv").write_text("\n".join(["item,repeat,solved", *lines]) + "\n")
