import pathlib, random, sys

arm, seed, gain, out = sys.argv[1], sys.argv[2], float(sys.argv[3]), pathlib.Path(sys.argv[4])
score = min(500, random.Random(f"{arm} {seed}").gauss(300 + gain, 40))
(out / "metrics.csv").write_text(f"step,reward\n1,nan\n2,{score:.1f}\n")
