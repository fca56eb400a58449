"""From a kernel and the kinds of its arguments to the address of its machine code: from memory, disk or compiler."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from downslope.engine.compiler import cache as disk
from downslope.engine.compiler.fingerprint import fingerprint, users_functions
from downslope.engine.cpu import TARGET
from downslope.engine.language.words import Kind, Mode

_NO_MATTER = "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER", "NUMBA_CACHE_DIR", "NUMBA_DISABLE_JIT"
_addresses: dict[tuple[Any, ...], int] = {}
_loaded: list[Any] = []  # owns the machine code
_lock = threading.RLock()
_listener: ContextVar[Callable[[], None] | None] = ContextVar("listener", default=None)

if hasattr(os, "register_at_fork"):  # A child must not inherit a compiler that is halfway through a kernel.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def on_compile(listener: Callable[[], None]) -> Iterator[None]:
    """Within the block, call `listener` before each kernel that this thread has to compile."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def address_of(kernel: Callable[..., None], mode: Mode, kinds: tuple[Kind, ...]) -> int:
    key: tuple[Any, ...] = (kernel, mode, kinds)
    if (address := _addresses.get(key)) is not None:
        return address
    # Users' functions can be redefined, and so can what they read, so they are known by their content.
    is_users = bool(users_functions(key))
    if is_users:
        key = (_digest(key),)
    with _lock:
        if key not in _addresses:
            _addresses[key] = _compile(kernel, mode, kinds)[0] if is_users else _load_or_compile(*key)
        return _addresses[key]


def _load_or_compile(kernel: Callable[..., None], mode: Mode, kinds: tuple[Kind, ...]) -> int:
    name = f"{kernel.__name__}-{mode.precision}-{_digest((_toolchain(), kernel, mode, kinds))[:32]}"
    stored = disk.fetch(name)
    if stored is not None and (address := _load(stored)):
        return address
    address, code = _compile(kernel, mode, kinds)
    if code is not None:
        disk.keep(name, code)
    return address


def _compile(kernel: Callable[..., None], mode: Mode, kinds: tuple[Kind, ...]) -> tuple[int, disk.ObjectCode | None]:
    if (listener := _listener.get()) is not None:
        listener()
    from downslope.engine.compiler.entry import compile_kernel

    address, code, owner = compile_kernel(kernel, mode, kinds)
    _loaded.append(owner)
    return address, code


def _load(kernel: disk.ObjectCode) -> int:
    """Link stored code without Numba. Each kernel gets its own linker, as names from different processes can clash."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(TARGET.triple).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    if not all(llvm.address_of_symbol(name) for name in kernel.imports):
        return 0  # LLVM would abort the process.
    engine.add_object_file(llvm.ObjectFileRef.from_data(kernel.code))
    engine.finalize_object()
    _loaded.append(engine)
    return int(engine.get_function_address(kernel.entry))


def _digest(key: tuple[Any, ...]) -> str:
    return fingerprint(lambda: key)


@cache
def _toolchain() -> str:
    """A digest of what shapes a kernel besides its own functions: the CPU, LLVM, Numba's options and our compiler."""
    options = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_") and item[0] not in _NO_MATTER)
    digest = hashlib.sha256(repr((TARGET, llvmlite.__version__, options)).encode())
    with suppress(OSError):
        digest.update(Path(".numba_config.yaml").read_bytes())
    engine = Path(__file__).parents[1]
    for path in sorted([engine / "cpu.py", *engine.glob("compiler/*.py"), *engine.glob("language/*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()
