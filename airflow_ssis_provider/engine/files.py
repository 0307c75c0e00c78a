"""Which files a run has written. Each is a value with no variable, and so passes from task to task as values do."""

from __future__ import annotations

import hashlib

FILES = "[file]"  # what their keys begin with; the value says whether the file was meant to have no other writer


def file_key(path: object) -> str:
    """A digest, since it is stored and a path may hold a sensitive value."""
    return FILES + hashlib.blake2b(str(path).encode(errors="replace"), digest_size=10).hexdigest()
