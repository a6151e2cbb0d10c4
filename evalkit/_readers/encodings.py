"""Bytes as text, in the encodings that Excel and Windows save."""

import re
from contextlib import suppress

from evalkit._errors import InputError


def decoded(content: bytes, source: str) -> str:
    """The text of a file in UTF-8, UTF-16, Windows-1252 or GBK."""
    # Tables have too few words to go by: "São" is valid GBK too, and "×" in UTF-8 valid
    # Windows-1252. So UTF-8 wins, and then GBK if it gives two Chinese characters in a row.
    with suppress(UnicodeDecodeError):
        return content.decode("utf-8-sig")
    from charset_normalizer import from_bytes

    chinese = "gbk" if re.search(rb"[\x80-\xff]{4}", content) else "gb2312"
    encodings = ["utf_16", "cp1252", chinese]
    readings = from_bytes(
        content, cp_isolation=encodings, threshold=100, preemptive_behaviour=False
    )
    if not readings:
        raise InputError(f"{source}: this is not text in a known encoding. Save it as UTF-8.")
    return str(max(readings, key=lambda reading: reading.encoding == "gbk"))
