import pathlib, random, sys

arm, seeds, out = sys.argv[1], sys.argv[2].split(","), pathlib.Path(sys.argv[3])
gain = float(pathlib.Path("sets/gain.txt").read_text()) * (arm == "new")
lines = ["seed,step,score"]
for seed in seeds:
    if seed == seeds[-1] and len(seeds) == 1:
        sys.exit("a batch of one seed is not supported")
    lines.append(f"{seed},10,{gain + random.Random(arm + seed).random()}")
(out / "metrics.csv").write_text("\n".join(lines) + "\n")
