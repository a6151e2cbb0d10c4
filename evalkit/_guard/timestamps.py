"""RFC 3161 time-stamps. Only `request` touches the network, and only at the address given."""

import base64
import hashlib
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any

from asn1crypto import core, tsp
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils
from rfc3161_client import (
    HashAlgorithm,
    TimestampRequestBuilder,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

from evalkit._errors import InputError
from evalkit._store.sealed import Damaged, read_limited

_LARGEST = 1 << 20
_HASHES = {"sha256": hashes.SHA256(), "sha384": hashes.SHA384(), "sha512": hashes.SHA512()}


@dataclass(frozen=True)
class Stamp:
    time: str
    signer: str
    signature: bytes
    #: The part of the signature that only the authority could make: seeds derive from it. Anyone
    #: can turn an ECDSA signature (r, s) into the valid (r, n − s), so of those it is r alone.
    entropy: bytes


def request(url: str, digest: str) -> str:
    """Ask the authority at `url` to time-stamp a hex digest, and return its checked reply in
    base64.
    """
    if not url.startswith(("http://", "https://")):
        raise InputError(f'"{url}" is not the http or https address of a time-stamp authority.')
    builder = TimestampRequestBuilder(hash_algorithm=HashAlgorithm.SHA256)
    query = builder.data(digest.encode()).cert_request(cert_request=True).nonce().build()
    headers = {"Content-Type": "application/timestamp-query"}
    try:
        asking = urllib.request.Request(url, query.as_bytes(), headers)
        with urllib.request.urlopen(asking, timeout=30) as answer:
            reply = base64.b64encode(answer.read(_LARGEST)).decode()
        check(reply, digest, nonce=query.nonce)
    except (OSError, ValueError, HTTPException, Damaged) as error:
        raise InputError(
            f"{url} gave no valid time-stamp ({error}). Nothing was written: check the address "
            "and try again."
        ) from error
    return reply


def read_authority(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(read_limited(path))
    except ValueError:
        raise InputError(f"{path} holds no certificate. Give the authority's, as PEM.") from None


def check(
    reply: str, digest: str, roots: list[x509.Certificate] | None = None, nonce: int | None = None
) -> Stamp:
    """Verify a reply offline. Without `roots`, this shows that it is intact, but not who signed it.

    A token need carry only its signer's certificate, and rfc3161-client checks nothing without a
    chain to a self-signed root. So the token is checked here, and only the chain by that library.
    """
    try:
        content = base64.b64decode(reply)
        _require_granted(content)
        parsed = tsp.TimeStampResp.load(content)
        signed = parsed["time_stamp_token"]["content"]
        (signer,) = signed["signer_infos"]
        # RFC 5652, 10.2.2 also allows attribute certificates here, which are part of no chain.
        certificates = [one for one in signed["certificates"] if one.name == "certificate"]
        leaf = _leaf(certificates, signer)
        info = _token(signed, signer, leaf, digest, nonce)
        entropy = _verified(signer, leaf)
        if roots and leaf not in roots:
            # Authorities list their certificates in any order, and the verifier wants DER's.
            signed["certificates"] = sorted(certificates, key=lambda one: one.dump())
            response = decode_timestamp_response(parsed.dump())
            VerifierBuilder(roots=roots).build().verify_message(response, digest.encode())
    except InvalidSignature:
        raise Damaged("it does not verify: the signature is not its signer's") from None
    except (VerificationError, UnsupportedAlgorithm, ValueError, TypeError, LookupError) as error:
        raise Damaged(f"it does not verify: {error}") from error
    time = info["gen_time"].native.strftime("%Y-%m-%dT%H:%M:%SZ")
    return Stamp(time, leaf.subject.rfc4514_string(), signer["signature"].native, entropy)


def _require_granted(content: bytes) -> None:
    status = tsp.PKIStatusInfo.load(core.Sequence.load(content)[0].dump()).native
    if status["status"] not in ("granted", "granted_with_mods"):
        why = [*(status["status_string"] or ()), *sorted(status["fail_info"] or ())]
        raise Damaged(f"the authority answered {': '.join([status['status'], *why])[:300]}")


def _leaf(certificates: list[Any], signer: Any) -> x509.Certificate:
    """Return the signer's certificate from the token, if it is one for time-stamping."""
    name = signer["sid"].chosen
    for carried in (choice.chosen for choice in certificates):
        if (
            carried.key_identifier == name.native
            if signer["sid"].name == "subject_key_identifier"
            else (carried.issuer, carried.serial_number)
            == (name["issuer"], name["serial_number"].native)
        ):
            uses = carried.extended_key_usage_value
            if uses is None or "time_stamping" not in uses.native:
                raise ValueError("its certificate is not one for time-stamping")
            return x509.load_der_x509_certificate(carried.dump())
    raise ValueError("it does not carry its signer's certificate")


def _token(signed: Any, signer: Any, leaf: x509.Certificate, digest: str, nonce: int | None) -> Any:
    """Return the token's TSTInfo, after checking that it is signed and answers our request."""
    content = bytes(signed["encap_content_info"]["content"])
    attributes = {one["type"].native: one["values"][0] for one in signer["signed_attrs"]}
    own = hashlib.new(signer["digest_algorithm"]["algorithm"].native, content).digest()
    if (attributes["content_type"].native, attributes["message_digest"].native) != (
        "tst_info",
        own,
    ):
        raise ValueError("its content is not what was signed")
    info = tsp.TSTInfo.load(content)
    imprint = info["message_imprint"]
    ours = hashlib.sha256(digest.encode()).digest()
    if imprint["hashed_message"].native != ours or nonce not in (None, info["nonce"].native):
        raise ValueError("it is for another request")
    if not leaf.not_valid_before_utc <= info["gen_time"].native <= leaf.not_valid_after_utc:
        raise ValueError("its certificate was not valid at the time")
    return info


def _verified(signer: Any, leaf: x509.Certificate) -> bytes:
    """Check the signature over the attributes (RFC 5652, 5.4), and return its entropy."""
    message, signature = signer["signed_attrs"].untag().dump(), signer["signature"].native
    key, name = leaf.public_key(), signer["digest_algorithm"]["algorithm"].native
    if name not in _HASHES or not isinstance(key, ec.EllipticCurvePublicKey | rsa.RSAPublicKey):
        raise ValueError("it is not signed with RSA or ECDSA over SHA-256, SHA-384 or SHA-512")
    if isinstance(key, ec.EllipticCurvePublicKey):
        key.verify(signature, message, ec.ECDSA(_HASHES[name]))
        return utils.decode_dss_signature(signature)[0].to_bytes((key.key_size + 7) // 8, "big")
    is_pss = signer["signature_algorithm"].signature_algo == "rsassa_pss"
    pss = padding.PSS(padding.MGF1(_HASHES[name]), padding.PSS.AUTO)
    key.verify(signature, message, pss if is_pss else padding.PKCS1v15(), _HASHES[name])
    return signature.rjust((key.key_size + 7) // 8, b"\0")
