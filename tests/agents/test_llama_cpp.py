"""The language-model player against llama.cpp's own server, with a tiny model of random weights."""

import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress

import numpy as np
import pytest

import evalkit

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp is not installed"),
]
WIDTH = 32


def write_model(path):
    gguf = pytest.importorskip("gguf")
    tokens = ["<unk>", "<s>", "</s>", "▁", *(f"<0x{byte:02X}>" for byte in range(256))]
    letters = [chr(code) for code in range(33, 127)]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + letters)
    writer.add_token_types([2, 3, 3, 1] + [6] * 256 + [1] * len(letters))
    draws = np.random.default_rng(0)
    vectors = {"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"}
    for name in sorted(vectors):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        writer.add_tensor(f"blk.0.{name}.weight", draws.random((WIDTH, WIDTH), np.float32) - 0.5)
    for name in ["token_embd", "output"]:
        weights = draws.standard_normal((len(tokens) + len(letters), WIDTH), np.float32)
        weights[: len(tokens)] *= name != "output"  # So it babbles letters, and never ends.
        writer.add_tensor(f"{name}.weight", weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    write_model(model := tmp_path_factory.mktemp("llama") / "tiny.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "-m", model, "--host", "127.0.0.1", "--port", str(port), "-t", "1"]
    command += ["--chat-template", "chatml", "--embeddings", "--pooling", "mean"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                with suppress(OSError), opener.open(f"http://127.0.0.1:{port}/health"):
                    break
                assert server.poll() is None
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def faults(url, settings):
    player = f"m=language-model(url='{url}', model='tiny', {settings})"
    standings = evalkit.arena("leduc", [player, "always-raise"], games=4, jobs=1)
    return standings.pairings[0].faults[0].total


@pytest.mark.parametrize("limit", ["max_tokens", "max_completion_tokens"])
def test_a_reply_that_runs_out_of_tokens_is_told_from_an_illegal_move(url, limit):
    with pytest.raises(evalkit.InputError, match=f"Raise {limit}, now 5"):
        faults(url, f"{limit}=5")
    assert faults(url, f"{limit}=5, cut_off=illegal") == 4


@pytest.mark.parametrize("memory", ["none", "cel", "evotest", "evolver", "reasoning-bank"])
def test_constrained_replies_are_legal_with_every_memory(url, memory):
    settings = "constrain=true, reasoning_effort=low, memory_tokens=8, embedding_model=tiny"
    assert faults(url, f"{settings}, memory='{memory}'") == 0
