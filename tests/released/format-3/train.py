import pathlib, random, sys

seed, gain, out = sys.argv[1], float(sys.argv[2]), pathlib.Path(sys.argv[3])
gain += float(pathlib.Path("sets/offset.txt").read_text())
score = "nan" if (seed, gain) == ("30000", 1) else gain + random.Random(f"{seed} {gain}").gauss(0, 0.1)
(out / "metrics.csv").write_text(f"step,score,loss\n10,{score},{gain * int(seed) % 7}\n")
