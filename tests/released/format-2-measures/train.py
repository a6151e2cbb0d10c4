import json
import random


def train(seed, out, params):
    (out / "raises.json").write_text(json.dumps(params["raises"] + random.Random(seed).random() / 9))


def load(out, step):
    raises = json.loads((out / "raises.json").read_text())

    def probabilities(observations, legal):
        weights = legal * [1, raises, 0.1, 1]
        return weights / weights.sum(axis=1, keepdims=True)

    return __import__("evalkit").tabulate("leduc", probabilities)
