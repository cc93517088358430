"""A file's content, up to a size that is checked while reading, since gzip hides it."""

import gzip
import zlib
from pathlib import Path

from controller.errors import UserError

MIB = 2**20
# A table takes some fifteen times its size in memory while it is read.
MAX_BYTES = 128 * MIB


def kind_of(path: Path) -> str:
    """The extension in lower case, looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if len(content) > max_bytes:
        raise UserError(f"{path}: is larger than the limit of {max_bytes / MIB:g} MiB")
    return content


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """The content as UTF-8. A stray byte in a title or a currency sign does not stop it."""
    text = read_bytes(path, max_bytes).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise UserError(f"{path}: is not UTF-8 text; save it as CSV UTF-8")
    return text
