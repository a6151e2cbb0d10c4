"""RFC 3161 time-stamps. Only `request` touches the network, and only at the address given."""

import base64
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from asn1crypto import tsp
from cryptography import x509
from rfc3161_client import (
    HashAlgorithm,
    TimestampRequestBuilder,
    TimeStampResponse,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

from evalkit._errors import InputError
from evalkit._store.sealed import Damaged, read_limited

_LARGEST = 1 << 20


@dataclass(frozen=True)
class Stamp:
    time: str
    signer: str
    #: The token's signature, which nobody but the authority could foresee: seeds derive from it.
    signature: bytes


def request(url: str, digest: str) -> str:
    """An authority's reply, in base64, for the 64 characters of `digest`."""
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
    """Verify a reply offline. With no `roots`, this shows that it is whole, not who signed it."""
    try:
        parsed = tsp.TimeStampResp.load(base64.b64decode(reply))
        signed = parsed["time_stamp_token"]["content"]
        # Authorities list their certificates in any order, and the verifier wants DER's.
        signed["certificates"] = sorted(signed["certificates"], key=lambda one: one.dump())
        response = decode_timestamp_response(parsed.dump())
        carried = list(map(x509.load_der_x509_certificate, response.signed_data.certificates))
        verifier = VerifierBuilder(roots=roots or carried, nonce=nonce).build()
        verifier.verify_message(response, digest.encode())
    except (VerificationError, ValueError, TypeError) as error:
        raise Damaged(f"it does not verify: {error}") from error
    time = response.tst_info.gen_time.strftime("%Y-%m-%dT%H:%M:%SZ")
    return Stamp(time, _signer(response, carried), signed["signer_infos"][0]["signature"].native)


def _signer(response: TimeStampResponse, carried: list[x509.Certificate]) -> str:
    (info,) = response.signed_data.signer_infos
    signers = (cert for cert in carried if cert.serial_number == info.serial_number)
    return next(signers).subject.rfc4514_string()
