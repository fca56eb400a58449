"""The compiled form of `language.View`. Unlike Numba's arrays it never wraps an index, which would stop vectorizing."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global, signature
from numba.extending import lower_builtin, lower_getattr, make_attribute_wrapper, models, register_model

I64 = ir.IntType(64)


class ViewType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"View({dtype}, {ndim})")


@register_model(ViewType)
class _ViewModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, view: ViewType) -> None:
        sizes = types.UniTuple(types.int64, view.ndim)
        super().__init__(manager, view, [("data", types.CPointer(view.dtype)), ("shape", sizes), ("strides", sizes)])


make_attribute_wrapper(ViewType, "shape", "shape")
make_attribute_wrapper(ViewType, "strides", "strides")


class Node(ir.MDValue):  # type: ignore[misc]
    """A metadata node that is equal only to itself, as loops and access groups need. llvmlite has none."""

    __hash__, __eq__ = object.__hash__, object.__eq__

    def __init__(self, module: Any) -> None:
        super().__init__(module, [], name=str(len(module.metadata)))

    def descr(self, buffer: list[str]) -> None:
        buffer.append("distinct ")
        super().descr(buffer)


def access_group(module: Any) -> Node:
    """The mark on every read and write of a view. A `simd` loop declares the marked accesses independent."""
    if not hasattr(module, "view_accesses"):
        module.view_accesses = Node(module)
    return module.view_accesses  # type: ignore[no-any-return]


def make_view(context: Any, builder: Any, view: ViewType, address: Any, shape: list[Any], strides: list[Any]) -> Any:
    fields = cgutils.create_struct_proxy(view)(context, builder)
    fields.data = builder.inttoptr(address, fields.data.type)
    fields.shape = cgutils.pack_array(builder, shape)
    fields.strides = cgutils.pack_array(builder, [*strides, I64(1)])
    return fields._getvalue()


def _element(builder: Any, view: Any, indices: list[Any]) -> Any:
    offset = indices[-1]
    for axis, index in enumerate(indices[:-1]):
        offset = builder.add(offset, builder.mul(index, builder.extract_value(view, [2, axis])))
    return builder.gep(builder.extract_value(view, 0), [offset], inbounds=True)


def load_element(builder: Any, view: Any, indices: list[Any]) -> Any:
    value = builder.load(_element(builder, view, indices))
    value.set_metadata("llvm.access.group", access_group(builder.module))
    return value


def store_element(builder: Any, view: Any, indices: list[Any], value: Any) -> None:
    instruction = builder.store(value, _element(builder, view, indices))
    instruction.set_metadata("llvm.access.group", access_group(builder.module))


def _index_type(view: Any, index: Any) -> Any:
    """The type to which an index is converted, or None if it does not pick one element of a view."""
    items = list(index) if isinstance(index, types.BaseTuple) else [index]
    if isinstance(view, ViewType) and len(items) == view.ndim and all(isinstance(i, types.Integer) for i in items):
        return types.UniTuple(types.int64, view.ndim) if isinstance(index, types.BaseTuple) else types.int64
    return None


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, kws: Any) -> Any:
        index = _index_type(args[0], args[1])
        return None if index is None else signature(args[0].dtype, args[0], index)


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, kws: Any) -> Any:
        index = _index_type(args[0], args[1])
        return None if index is None else signature(types.none, args[0], index, args[0].dtype)


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = ViewType

    def resolve_address(self, view: ViewType) -> Any:
        return types.int64

    def resolve_itemsize(self, view: ViewType) -> Any:
        return types.int64


def _indices(builder: Any, index: Any) -> list[Any]:
    return [index] if index.type == I64 else list(cgutils.unpack_tuple(builder, index))


@lower_builtin(operator.getitem, ViewType, types.Any)
def _get_item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return load_element(builder, args[0], _indices(builder, args[1]))


@lower_builtin(operator.setitem, ViewType, types.Any, types.Any)
def _set_item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    store_element(builder, args[0], _indices(builder, args[1]), args[2])
    return context.get_dummy_value()


@lower_getattr(ViewType, "address")
def _address(context: Any, builder: Any, view: ViewType, value: Any) -> Any:
    return builder.ptrtoint(builder.extract_value(value, 0), I64)


@lower_getattr(ViewType, "itemsize")
def _itemsize(context: Any, builder: Any, view: ViewType, value: Any) -> Any:
    return I64(view.dtype.bitwidth // 8)
