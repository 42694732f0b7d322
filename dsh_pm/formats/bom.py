"""Files that start with a byte order mark, as Notepad and Windows PowerShell save them."""

import codecs


def is_utf16(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def to_utf8(data: bytes) -> bytes:
    """Without the mark."""
    return data.decode("utf-16", "replace").encode() if is_utf16(data) else data.removeprefix(codecs.BOM_UTF8)
