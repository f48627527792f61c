"""Writing a file so that a reader sees the old one or the new one, and never a part."""

import os
import threading
from pathlib import Path


def replace_file(path: Path, data: bytes, durable: bool = False) -> Path:
    """`durable` waits for the disk, for what cannot be made again."""
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}")
    try:
        partial.write_bytes(data)
        if durable:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return path
