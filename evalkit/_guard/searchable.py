"""A file's text in a form that can be searched, however it is encoded, escaped or compressed."""

import codecs
import gzip
import html
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

_BLOCK = 16 << 20
#: Blocks overlap by this many bytes, so that a name is whole in one of them.
_OVERLAP = 1_024
_DEEPEST = 3
#: The first bytes of PDF, PNG, JPEG, GIF, old Office, xz, bzip2, Zstandard and 7z files.
_OPAQUE: tuple[bytes, ...] = (b"%PDF", b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"\xd0\xcf\x11\xe0")
_OPAQUE += (b"\xfd7zXZ", b"BZh9", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_LATEX_ACCENT = re.compile(r"""\\["'`^~=.]|\\[cvuHkr](?=[{ ]) ?|[{}]""")
_COMBINING = re.compile("[\u0300-\u036f]")


class Unsearchable(Exception):
    """The file may show text that cannot be found in its bytes, as a PDF or a picture does."""


def folded(text: str) -> str:
    """Return `text` without accents, and with the escapes of JSON, HTML and LaTeX undone."""
    text = html.unescape(_ESCAPE.sub(lambda code: chr(int(code[1], 16)), text))
    return _COMBINING.sub("", unicodedata.normalize("NFKD", _LATEX_ACCENT.sub("", text)))


def texts(content: Path | bytes) -> Iterator[bytes]:
    """Yield a file's text in pieces, as it is and `folded`. May raise `Unsearchable`."""
    with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
        try:
            yield from _pieces(file, 0)
        except (pa.ArrowException, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
            raise Unsearchable from None


def _pieces(file: IO[bytes], depth: int) -> Iterator[bytes]:
    start = file.read(8)
    file.seek(0)
    if start.startswith(_OPAQUE) or depth > _DEEPEST:
        raise Unsearchable
    if start.startswith(b"PAR1"):
        table = pq.ParquetFile(file).read()
        yield from (table.schema.metadata or {}).values()
        for column in table.columns:
            if not (pa.types.is_primitive(column.type) or pa.types.is_nested(column.type)):
                yield from _forms("\n".join(map(str, column.unique().to_pylist())).encode())
    elif start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                yield entry.filename.encode()
                with archive.open(entry) as member:
                    yield from _pieces(member, depth + 1)
    elif start.startswith(b"\x1f\x8b\x08"):
        yield from _pieces(gzip.GzipFile(fileobj=file), depth + 1)  # type: ignore[arg-type]
    else:
        is_wide, tail = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)), b""
        while block := file.read(_BLOCK):
            yield from _forms(
                block.decode("utf-16", "ignore").encode() if is_wide else tail + block
            )
            tail = block[-_OVERLAP:]


def _forms(text: bytes) -> Iterator[bytes]:
    yield text
    if b"\0" not in text:
        try:
            decoded = text.decode()
        except UnicodeDecodeError:
            decoded = text.decode("latin-1")
        if (plain := folded(decoded).encode(errors="ignore")) != text:
            yield plain
