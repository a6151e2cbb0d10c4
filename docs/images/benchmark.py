"""Draw the README's benchmark: python docs/images/benchmark.py FOLDER

FOLDER holds the files ``scores/atari100k-*.json.gz`` of github.com/danijar/dreamerv3 (MIT).
"""

import io
import sys
from pathlib import Path

from PIL import Image

import evalkit

labels = {"dreamerv3": "DreamerV3", "ppo_fixhp": "PPO", "steps": "frames"}
found = evalkit.benchmark(sys.argv[1], references="atari", labels=labels, short_runs="cut")
pictures = []
for plot in (evalkit.plot_aggregates, evalkit.plot_profiles, evalkit.plot_sample_efficiency):
    plot(found).savefig(content := io.BytesIO(), dpi=200)
    pictures.append(Image.open(content))

top, left, right = pictures
gap = 40
whole = Image.new("RGB", (top.width + 2 * gap, top.height + left.height + 3 * gap), "white")
whole.paste(top, (gap, gap))
whole.paste(left, (gap, top.height + 2 * gap))
whole.paste(right, (gap + top.width - right.width, top.height + 2 * gap))
whole.save(Path(__file__).with_name("benchmark.png"), optimize=True)
