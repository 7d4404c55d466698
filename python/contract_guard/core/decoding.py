"""Turns the bytes of a user's file into text. Nothing is guessed."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import webencodings


@dataclass(frozen=True)
class Decoded:
    chunks: Iterator[str]
    """The text without its byte order mark. Each chunk is decoded when it is asked for."""
    encoding: str
    has_bom: bool


def decode(chunks: Iterable[bytes], encoding: str = "utf-8") -> Decoded:
    """A byte order mark (UTF-8 or UTF-16) decides the encoding. Without one it is `encoding`.

    Bytes that do not fit raise `UnicodeError`, and a name that Python lacks `LookupError`.
    """
    named = webencodings.Encoding(encoding, _PythonCodec(encoding))
    text, used = webencodings.iter_decode(chunks, named, errors="strict")
    return Decoded(text, used.name, has_bom=used is not named)


@dataclass(frozen=True)
class _PythonCodec:
    """Python's names, not the web's: those lack cp850 and UTF-32, and take latin-1 for cp1252."""

    name: str

    def incrementaldecoder(self, errors: str) -> codecs.IncrementalDecoder:
        "".encode(self.name)  # Refuses codecs such as hex and zlib, which do not give text.
        return codecs.getincrementaldecoder(self.name)(errors)
