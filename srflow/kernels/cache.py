"""Keep compiled kernels on disk, and load them quickly. It extends private parts of numba."""

import contextlib
import functools
import hashlib
import logging
import pickle
import zlib
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import parse_assembly, parse_bitcode
from numba.core import serialize
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.runtime import rtsys

logger = logging.getLogger(__name__)

# numba notices a change to a kernel's own file only, but kernels inline those of this folder.
_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
_RUNTIME_SYMBOLS = b"NRT_"


class KernelCache(NullCache):  # type: ignore[misc]
    """Keeps each compilation in a file that is named after all that it depends on.

    numba's own cache numbers its files and lists them in an index. After a full disk, or two
    processes that compile at once, that index can lead to the code for other types.
    """

    has_grown = False

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the stored compilation for a signature, or None."""
        if self._codec is None:
            _announce_compiling("every time, until NUMBA_CACHE_DIR names a writable folder")
            return None
        try:
            stored = self._path(sig, target_context.codegen()).read_bytes()
            payload, bitcode, symbols = pickle.loads(stored)
        except Exception:  # It is missing or damaged, which only costs a compilation.
            _announce_compiling()
            return None
        # numba itself would import all of its compiler, for 0.4 s. Even its runtime takes 20 ms.
        if _RUNTIME_SYMBOLS in stored:
            rtsys.initialize(target_context)
        target_context.codegen()._engine._defined_symbols |= symbols
        result = self._codec.rebuild(target_context, payload)
        parsed = functools.cache(functools.partial(parse_bitcode, bitcode))
        result.library._get_module_for_linking = parsed
        return result

    def save_overload(self, sig: Any, data: Any) -> None:
        """Store a compilation, and remove those of earlier editions."""
        from srflow.common.atomic import replacing

        if self._codec is None or not self._codec.check_cachable(data):
            return
        path = self._path(sig, data.codegen)
        with contextlib.suppress(OSError):
            for other in path.parent.glob(f"{self._codec.filename_base}.*"):
                if self._edition not in other.name:
                    other.unlink(missing_ok=True)
            with replacing(path) as temporary:
                temporary.write_bytes(serialize.dumps(self._reduced(data)))
            KernelCache.has_grown = True

    def _reduced(self, data: Any) -> tuple[tuple[Any, ...], bytes, set[str]]:
        """Return what numba would store, with the bitcode and its symbols apart from the rest.

        Parsing bitcode would triple the time to load a kernel, and only compiling a caller needs
        it. The empty environments of callees are left out, since loading each imports its module.
        """
        (name, kind, (machine_code, bitcode)), *parts, environments = self._codec.reduce(data)
        library = name, kind, (machine_code, parse_assembly("").as_bitcode())
        module = data.library._get_module_for_linking()
        values = *module.functions, *module.global_variables
        symbols = {each.name for each in values if not each.is_declaration}
        needed = tuple(each for each in environments if each.consts)
        return (library, *parts, needed), bitcode, symbols

    @functools.cached_property
    def _codec(self) -> Any:
        """None if neither the package nor the user's cache folder is writable."""
        with contextlib.suppress(RuntimeError):
            return CompileResultCacheImpl(self._function)
        return None

    @functools.cached_property
    def _edition(self) -> str:
        return _hash(numba.__version__, self._codec.locator.get_source_stamp(), _CHECKSUM)

    def _path(self, sig: Any, codegen: Any) -> Path:
        cells = [cell.cell_contents for cell in self._function.__closure__ or ()]
        code = self._function.__code__.co_code, serialize.dumps(cells)
        variant = _hash(str(sig), codegen.magic_tuple(), code)
        name = f"{self._codec.filename_base}.{self._edition}.{variant}.nbc"
        return Path(self._codec.locator.get_cache_path(), name)


def _hash(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


@functools.cache
def _announce_compiling(when: str = "the first time only") -> None:
    logger.info("Compiling for this processor. It takes some seconds, %s.", when)
