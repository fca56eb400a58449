"""The shape of each operation's result. Kernels trust these, so each refuses operands that do not fit."""

from typing import Any

from downslope.engine.tracing import Shape, common_shape, mistake, spelled, whole_number

CENTRE, SLOPE, LOW, HIGH = range(4)  # of a ramp
PER_NUMBER = 4


def of_input(setting: tuple[int, Any]) -> Shape:
    return None, whole_number(setting[0])


def of_parameter(setting: Any) -> Shape:
    return (1, *map(whole_number, setting.shape))[-2:]  # type: ignore[return-value]


def given(*_: Shape, setting: Shape) -> Shape:
    return setting


def of_first(x: Shape, *_: Shape, setting: Any) -> Shape:
    return x


def widened(x: Shape, setting: Shape) -> Shape:
    return common_shape(x, (setting[0] and whole_number(setting[0]), whole_number(setting[1])))


def per_row(x: Shape, setting: None) -> Shape:
    return _by_rows(x)[0], 1


def per_unit(x: Shape, setting: None) -> Shape:
    return 1, _by_rows(x)[1]


def of_product(x: Shape, y: Shape, setting: None) -> Shape:
    is_supported = y[1] is not None and (x[0] is None or x[1] is None)
    if x[1] != y[0] or not is_supported:
        raise mistake(
            f"Cannot multiply {spelled(x)} by {spelled(y)}. Use (rows, n) @ (n, m), with an array for the last."
        )
    return x[0], y[1]


def of_matrix_product(x: Shape, y: Shape, setting: None) -> Shape:
    if x[1] != y[0] or None in (*x, *y):
        raise mistake(f"Cannot multiply {spelled(x)} by {spelled(y)}. Use (n, k) @ (k, m).")
    return x[0], y[1]


def of_power_iteration(a: Shape, q: Shape, setting: int) -> Shape:
    if a != q or a[0] != a[1]:
        raise mistake(f"Eigenvectors need two square matrices of one shape, not {spelled(a)} and {spelled(q)}.")
    return a


def of_columns(x: Shape, setting: tuple[int, int]) -> Shape:
    start, stop = setting
    if not (isinstance(start, int) and 0 <= start < stop <= _by_rows(x)[1]):
        raise mistake(f"That slice of a value of shape {spelled(x)} has no units.")
    return None, whole_number(stop - start)


def of_concatenation(*parts: Shape, setting: None) -> Shape:
    return None, whole_number(sum(_by_rows(part)[1] for part in parts))


def of_lookup(codes: Shape, table: Shape, setting: None) -> Shape:
    return _by_rows(codes)[0], table[1]


def of_ramps(x: Shape, weights: Shape, setting: Any) -> Shape:
    if setting.shape[::2] != (_by_rows(x)[1], 4) or weights != (x[1], PER_NUMBER * setting.shape[1]):
        raise mistake(f"Ramps of shape {setting.shape} do not fit {spelled(x)} and weights of {spelled(weights)}.")
    return None, PER_NUMBER * x[1]


def of_ramp_gradient(x: Shape, delta: Shape, setting: Any) -> Shape:
    return x[1], PER_NUMBER * setting.shape[1]


def _by_rows(shape: Shape) -> Shape:
    if shape[0] is not None:
        raise mistake(f"This needs a value with a row for each row of data, not a constant of shape {spelled(shape)}.")
    return shape
