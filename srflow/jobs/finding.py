"""Tell the images in a folder from everything else that collects there."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from srflow.formats.table import READABLE_SUFFIXES

logger = logging.getLogger(__name__)

#: Hidden files (srflow's temporary ones too), and what systems, NAS boxes and scanners keep.
_JUNK = re.compile(
    r"\.|~\$|(@eaDir|[#@]recycle|#snapshot|@Recently-Snapshot|\$RECYCLE\.BIN|__MACOSX"
    r"|System Volume Information|lost\+found|Thumbs\.db|desktop\.ini)$",
    re.IGNORECASE,
)
_PARTIAL_SUFFIXES = (".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp", "~")
_SIDECAR_SUFFIXES = (
    *(".wld", ".prj", ".aux.xml", ".ovr", ".xmp", ".aae"),
    *(f"{suffix[:2]}{suffix[-1]}w" for suffix in READABLE_SUFFIXES),
    *(f"{suffix}w" for suffix in READABLE_SUFFIXES),
)


def is_ignored(name: str) -> bool:
    """Tell whether a file or folder is hidden, a thumbnail store, a partial copy or a sidecar."""
    return bool(_JUNK.match(name)) or name.lower().endswith(_PARTIAL_SUFFIXES + _SIDECAR_SUFFIXES)


def is_image_name(name: str) -> bool:
    """Tell whether a name in a folder is that of an image to upscale."""
    return name.lower().endswith(READABLE_SUFFIXES) and not is_ignored(name)


def is_store_name(name: str) -> bool:
    """Tell whether a name is that of an image that is stored as a folder."""
    return name.lower().endswith(".zarr")


def is_folder(path: Path) -> bool:
    """Tell a folder of images from an image, which may itself be stored as a folder."""
    return path.is_dir() and not is_store_name(path.name)


def find_images(
    paths: Iterable[str | os.PathLike[str]],
    recursive: bool = False,
    *,
    exclude: Collection[Path] = (),
) -> list[Path]:
    """List images in a stable order.

    Parameters
    ----------
    paths : iterable of paths
        A file is taken as it is. A folder gives the files with a readable suffix, in any case.
    recursive : bool
        Search subfolders too. Links to folders are not followed.
    exclude : collection of pathlib.Path
        Subfolders to stay out of.
    """
    images: list[Path] = []
    passed_over: Counter[str] = Counter()
    excluded = {folder.resolve() for folder in exclude}
    for path in map(Path, paths):
        if not is_folder(path):
            images.append(path)
            continue
        for found in _walk(path, recursive, excluded):
            if is_image_name(found.name):
                images.append(found)
            else:
                passed_over[found.suffix.lower() or "no suffix"] += 1
    if passed_over:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in passed_over.most_common(8))
        logger.info("Passing over files that are not in a readable format: %s", kinds)
    return images


def _walk(folder: Path, recursive: bool, excluded: set[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if is_ignored(path.name):
            continue
        if not is_folder(path):
            yield path
        elif recursive and not path.is_symlink() and path.resolve() not in excluded:
            try:
                yield from _walk(path, recursive, excluded)
            except PermissionError:
                logger.warning("Passing over %s: permission denied", path)
