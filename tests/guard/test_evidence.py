"""Time-stamps, replays and archives: what a third party can check."""

import base64
import hashlib
import json
import shutil
import subprocess
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from asn1crypto import cms, core, parser, tsp
from cryptography.hazmat.primitives.asymmetric.utils import (
    decode_dss_signature,
    encode_dss_signature,
)

import evalkit
from evalkit._guard import timestamps
from evalkit._guard.seeds import draw
from evalkit._store.sealed import Damaged, seal

CONFIG = """\
[tsa]
default_tsa = local
[local]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
certs = root.pem
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    """`openssl ts` behind a server on this machine."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is absent")
    folder = tmp_path_factory.mktemp("authority")

    def openssl(command):
        done = subprocess.run(["openssl", *command.split()], cwd=folder, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for name in ("root", "stranger"):
        openssl(f"{new} -keyout {name}.key -out {name}.pem -subj /CN={name}")
    openssl(
        f"{new} -keyout signer.key -out signer.pem -subj /CN=signer -CA root.pem -CAkey root.key "
        "-addext extendedKeyUsage=critical,timeStamping -addext basicConstraints=CA:FALSE"
    )
    openssl(
        "req -x509 -newkey rsa:2048 -nodes -days 2 -keyout rsa.key -out rsa.pem -subj /CN=rsa "
        "-CA root.pem -CAkey root.key -addext extendedKeyUsage=critical,timeStamping "
        "-addext basicConstraints=CA:FALSE"
    )
    alone = CONFIG.replace("certs = root.pem\n", "")
    configs = {
        "leaf": alone,
        "rsa": alone.replace("signer.", "rsa."),
        "refusing": CONFIG.replace("digests = sha256", "digests = sha512"),
    }
    for name, text in {"tsa": CONFIG, **configs}.items():
        (folder / f"{name}.cnf").write_text(text)
    (folder / "serial").write_text("01\n")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            (folder / "query").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
            name = self.path[1:] if self.path[1:] in configs else "tsa"
            reply = openssl(f"ts -reply -config {name}.cnf -queryfile query")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<html>" if self.path == "/broken" else reply)

        def log_message(self, *arguments):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", folder=folder, ts=openssl)
    server.shutdown()
    server.server_close()


def test_time_stamps_verify_offline_here_and_in_openssl(lab, authority):
    registered = lab.register(lab.write(), timestamp=authority.url)
    lab.run("toy", jobs=2)
    lab.timestamp("toy", authority.url)
    found = lab.verify("toy", authority=authority.folder / "root.pem")
    assert found.ok
    assert [line.endswith("by CN=signer.") for line in found.evidence] == [True, True]
    unchecked = lab.verify("toy")
    assert "guard.authority_unknown" in {item.code for item in unchecked.not_checked}
    said = [unchecked, lab.analyze("toy").to_dict(), lab.report("toy").page.read_text()]
    assert not any("time-stamped" in str(output) for output in said)
    assert lab.codes(authority=authority.folder / "stranger.pem") == {"timestamp-invalid"}

    (authority.folder / "reply").write_bytes(base64.b64decode(lab.ledger()[0]["lock"]["timestamp"]))
    (authority.folder / "digest").write_text(registered.digest)
    assert b"OK" in authority.ts("ts -verify -in reply -data digest -CAfile root.pem")
    authority.ts("ts -reply -in reply -token_out -out token")
    last = authority.ts("asn1parse -inform DER -in token").decode().splitlines()[-1]
    signature = decode_dss_signature(bytes.fromhex(last.rpartition(":")[2]))[0].to_bytes(32)
    first = int.from_bytes(hashlib.sha256(signature + bytes(8)).digest()[:4], "big") >> 1
    assert registered.seeds[0] == first or not 10_000 <= first < 2**31 - 10_000


def test_seeds_that_do_not_come_from_the_token_show_even_with_every_hash_renewed(lab, authority):
    lab.register(lab.write(), timestamp=authority.url)
    (entry,) = lab.ledger()
    entry["lock"]["seeds"][3] = 123_456
    del entry["hash"]
    (lab.root / "prereg/toy.ledger.jsonl").write_text(json.dumps(seal(entry, 1)))
    (lab.root / "prereg/toy.lock.json").write_text(json.dumps(entry["lock"]))
    assert lab.codes() == {"seed-unreserved"}


@pytest.mark.parametrize("kind", ["leaf", "rsa"])
def test_an_authority_may_send_its_own_certificate_alone(lab, authority, kind):
    lab.register(lab.write(), timestamp=f"{authority.url}/{kind}")
    assert len(signed_data(lab.ledger()[0])[1]["certificates"]) == 1
    assert lab.codes() == lab.codes(authority=authority.folder / "root.pem") == set()
    assert lab.codes(authority=authority.folder / "stranger.pem") == {"timestamp-invalid"}
    for part in ("signature", "content"):
        reply, signed = signed_data(entry := lab.ledger()[0])
        signature = signed["signer_infos"][0]["signature"].native
        old = signature if part == "signature" else bytes(signed["encap_content_info"]["content"])
        forged = reply.dump().replace(old, old[:-1] + bytes([old[-1] ^ 1]))
        with pytest.raises(Damaged, match=f"the {part} is not|its {part} is not"):
            timestamps.check(base64.b64encode(forged).decode(), entry["lock"]["digest"])


@pytest.mark.parametrize("tag", [1, 2])
def test_a_token_may_carry_an_attribute_certificate(lab, authority, tag):
    """RFC 5652, 10.2.2 tags one of version 2 as [2], and Microsoft as [1]. It is not signed."""
    lab.register(lab.write(), timestamp=authority.url)
    reply, signed = signed_data(entry := lab.ledger()[0])
    attribute = parser.emit(2, 1, tag, parser.emit(0, 1, 16, core.Integer(1).dump()))
    carried = parser.emit(0, 1, 17, attribute + signed["certificates"].contents)
    signed["certificates"] = cms.CertificateSet.load(carried)
    token = base64.b64encode(reply.dump()).decode()
    assert attribute in base64.b64decode(token)
    digest, roots = (
        entry["lock"]["digest"],
        timestamps.read_authority(authority.folder / "root.pem"),
    )
    assert timestamps.check(token, digest, roots).signer == "CN=signer"
    with pytest.raises(Damaged):
        timestamps.check(
            token, digest, timestamps.read_authority(authority.folder / "stranger.pem")
        )


def test_a_rejection_gives_its_reason(lab, authority):
    with pytest.raises(evalkit.InputError, match="rejection: Message digest algorithm is not sup"):
        lab.register(lab.write(), timestamp=authority.url + "/refusing")


def signed_data(entry):
    reply = tsp.TimeStampResp.load(base64.b64decode(entry["lock"]["timestamp"]))
    return reply, reply["time_stamp_token"]["content"]


def test_one_token_gives_one_set_of_seeds(lab, authority):
    seeds = lab.register(lab.write(), timestamp=authority.url).seeds
    (entry,) = lab.ledger()
    reply, signed = signed_data(entry)
    r, s = decode_dss_signature(signed["signer_infos"][0]["signature"].native)
    order = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551  # of P-256
    signed["signer_infos"][0]["signature"] = encode_dss_signature(r, order - s)
    twin = base64.b64encode(reply.dump()).decode()
    entropy = timestamps.check(twin, entry["lock"]["digest"]).entropy
    assert twin != entry["lock"]["timestamp"] and tuple(draw(entropy, 7, [])) == seeds

    skipping = {
        "seeds": draw(entropy, 7, seeds[:1]),
        "draw": {"origin": "time-stamp", "taken": [seeds[0]]},
    }
    picked = {"seeds": [*range(7)], "seed_origin": "drawn"}
    for change, code in ((skipping, "ledger-edited"), (picked, "seed-unreserved")):
        forged = {k: v for k, v in entry.items() if k != "hash"} | {"lock": entry["lock"] | change}
        (lab.root / "prereg/toy.ledger.jsonl").write_text(json.dumps(seal(forged, 2)))
        (lab.root / "prereg/toy.lock.json").write_text(json.dumps(forged["lock"]))
        assert lab.codes() == {code}


def test_a_bad_reply_registers_nothing(lab, authority):
    with pytest.raises(evalkit.InputError, match="no valid time-stamp"):
        lab.register(lab.write(), timestamp=authority.url + "/broken")
    assert lab.codes() == {"not-registered"}


@pytest.mark.slow
def test_nothing_opens_a_connection_unless_asked(lab, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("a connection was opened"))
    lab.register(lab.write())
    lab.run("toy", jobs=2)
    lab.report("toy")
    assert lab.verify(lab.export("toy").archive).ok


def test_a_replay_is_identical_different_or_not_comparable(finished, monkeypatch):
    from evalkit._runner import retries

    assert list(finished.verify("toy", replay=2).replays.values()) == ["identical"] * 2
    seeds = finished.ledger()[0]["lock"]["seeds"]
    finished.sabotage({f"{arm} {seed}": "unseeded" for arm in ("old", "new") for seed in seeds})
    assert finished.codes(replay=1) == {"replay-differs"}
    monkeypatch.setattr(retries, "this_platform", lambda: {"processor": "another"})
    found = finished.verify("toy", replay=1)
    assert (found.ok, list(found.replays.values())) == (True, ["not comparable"])


@pytest.mark.slow
def test_an_archive_verifies_elsewhere_against_a_papers_digest(finished, tmp_path):
    finished.register(finished.write(name="second"))
    finished.run("second", jobs=2)
    finished.report("second")
    exported = finished.export("second", out=tmp_path / "study.zip")
    again = finished.export("second", out=tmp_path / "again.zip")
    assert (tmp_path / "study.zip").read_bytes() == (tmp_path / "again.zip").read_bytes()
    shutil.rmtree(finished.root)
    for digest in (exported.digest, again.ledger_head[:16]):
        assert evalkit.verify(exported.archive, expect_digest=digest, replay=1).ok
    (problem,) = evalkit.verify(exported.archive, expect_digest="0" * 64).problems
    assert problem.code == "digest-differs"
    assert evalkit.recompute(exported.archive).ok

    with zipfile.ZipFile(exported.archive) as whole, zipfile.ZipFile(again.archive, "w") as less:
        for name in whole.namelist():
            if name != "prereg/toy.ledger.jsonl":
                less.writestr(name, whole.read(name))
    assert [p.code for p in evalkit.verify(again.archive).problems] == [
        "attempt-deleted",
        "archive-edited",
    ]
    (tmp_path / "again.zip").write_bytes((tmp_path / "study.zip").read_bytes()[:2000])
    with pytest.raises(evalkit.InputError, match="damaged"):
        evalkit.verify(again.archive)


def test_the_preregistration_has_osfs_headings_and_the_authors_text_stays_text(lab):
    lab.register(lab.write("Does the new", "<b>*Does*</b> the new"))
    lab.export("toy")
    text = (lab.root / "toy.preregistration.md").read_text()
    for heading in ("Study Information", "Design Plan", "Sampling Plan", "Analysis Plan"):
        assert f"\n## {heading}\n" in text
    assert r"\<b\>\*Does\*\</b\> the new" in text
