"""Keep what users name their files from acting on a terminal or a log."""

import re


def printable(text: object) -> str:
    """Escape the control characters and stray bytes that a file name can hold."""
    unsafe = r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]"
    # Under an ASCII locale, a name in UTF-8 arrives as stray bytes.
    decoded = str(text).encode(errors="surrogateescape").decode(errors="surrogateescape")
    return re.sub(unsafe, lambda match: ascii(match[0])[1:-1], decoded)
