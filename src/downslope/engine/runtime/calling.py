"""Calling compiled code from Python, without the interpreter lock, and turning its status into an exception."""

import ctypes
import pickle
from collections.abc import Callable
from functools import cache

from downslope.engine.compiler.linker import address_of
from downslope.engine.language.words import Mode


class _Exception(ctypes.Structure):
    """The start of Numba's record of an exception: a constant in the kernel, with the class and the message."""

    _fields_ = (("pickled", ctypes.c_void_p), ("n_bytes", ctypes.c_int32))


# Numba's own convention: a status, from (result, exception, arguments, number, start, size, control).
_Kernel = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 7)
_Outputs = ctypes.c_void_p * 2


@cache
def callable_kernel(kernel: Callable[..., None]) -> Callable[[int, int, int], None]:
    """A kernel without arguments, as a function of its part's number, start and control address."""
    function = _Kernel(address_of(kernel, Mode(), ()))

    def call(number: int, start: int, control: int) -> None:
        outputs = _Outputs()
        address = ctypes.addressof(outputs)
        if function(address, address + 8, 0, number, start, 0, control):
            record = _Exception.from_address(outputs[1] or 0)
            kind, arguments, place = pickle.loads(ctypes.string_at(record.pickled, record.n_bytes))
            constants = [argument for argument in arguments or () if isinstance(argument, str | int | float)]
            error = kind(*constants or ["(compiled code passes on constant messages only)"])
            if place is not None:
                error.add_note(f"Raised in compiled code: {place[0]}, line {place[2]} of {place[1]}")
            raise error

    return call
