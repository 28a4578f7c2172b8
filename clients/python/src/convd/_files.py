"""Inputs that are files, for the daemon to decode."""

import json
import mmap
import os
import re
import secrets
from collections.abc import Mapping
from typing import Any

from . import _arrays
from ._json import plain

Piece = bytes | memoryview

# What the daemon takes beside an op's params.
KEYS = "result_dtype", "normalize", "quality", "sample_rate", "with_alpha"

_EXTENSION = re.compile(r"\.(jpe?g|png|tiff?|wav|flac|csv|tsv|txt|npy|npz)\Z", re.IGNORECASE)


def is_file(value: object) -> bool:
    """A string is a path if it has a file's extension, unless it could name a stored tensor and
    there is no such file."""
    if isinstance(value, str):
        return bool(_EXTENSION.search(value)) and (value.count("/") != 1 or os.path.exists(value))
    return isinstance(value, bytes | os.PathLike)


def contents(file: bytes | str | os.PathLike[str]) -> Piece:
    if isinstance(file, bytes):
        return file
    with open(file, "rb") as opened:
        try:
            return memoryview(mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ))
        except (ValueError, OSError):  # An empty file, or a pipe.
            return opened.read()


def files_among(inputs: Mapping[str, Any]) -> dict[str, Piece]:
    return {name: contents(value) for name, value in inputs.items() if is_file(value)}


def numbers_among(inputs: Mapping[str, Any]) -> dict[str, Piece]:
    """Python numbers take the job's dtype. Beside files, only the daemon knows it."""
    return {
        name: json.dumps({"data": plain(value)}).encode()
        for name, value in inputs.items()
        if not _arrays.is_typed(value) and _arrays.unmasked(name, value).dtype.kind != "b"
    }


def with_files(job: list[Piece], kind: str, files: Mapping[str, Piece]) -> tuple[list[Piece], str]:
    """A body and its type. If there are files it is a form, whose first part is any job."""
    if not files:
        return job, kind
    boundary = secrets.token_hex(16)

    def head(name: str) -> bytes:
        if re.search(r'["\\\r\n]', name):
            raise ValueError(
                f"beside a file, no name may have a quote, backslash or line break: {name!r}"
            )
        # As a .txt, a file that is of no other kind is read as a text matrix.
        label = f'Content-Disposition: form-data; name="{name}"; filename="file.txt"'
        return f"--{boundary}\r\n{label}\r\n\r\n".encode()

    body = [head(""), *job] if job else []
    for name, content in files.items():
        body += [b"\r\n" + head(name), content]
    body.append(f"\r\n--{boundary}--\r\n".encode())
    return body, f"multipart/form-data; boundary={boundary}"
