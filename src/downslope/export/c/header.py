"""The function's arguments, and the comment that tells a C or Fortran programmer how to call it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from downslope import __version__
from downslope.export.c.text import TYPES, in_comment, quoted
from downslope.export.statement import TEXT, DType, Export, Port

_IN_FORTRAN = {"float": "real(c_float)", "double": "real(c_double)", "int": "integer(c_int)"}
_ABOUT = {
    "numbers": "as they are in the table, with NAN for a blank",
    "categories": 'in UTF-8, with "" or NULL for a blank',
}
_WIDTH = 116


@dataclass(frozen=True)
class Argument:
    name: str
    ports: Sequence[Port]
    is_input: bool

    @property
    def dtype(self) -> DType:
        return self.ports[0].dtype

    @property
    def starts(self) -> list[int]:
        """Of each port, and then the size of all."""
        return list(accumulate((port.value.n_units for port in self.ports), initial=0))

    def in_c(self) -> str:
        return f"{'const ' if self.is_input else ''}{TYPES[self.dtype]} *{self.name}"

    def in_fortran(self) -> str:
        kind = "type(c_ptr)" if self.dtype == TEXT else _IN_FORTRAN[TYPES[self.dtype]]
        return f"{kind}, intent({'in' if self.is_input else 'out'}) :: {self.name}({self.starts[-1]})"

    def described(self) -> Iterator[str]:
        whole, first = f"{self.name}[{self.starts[-1]}]", self.ports[0]
        if len(self.ports) == 1 and self.name not in _ABOUT:
            about = [quoted(first.name)] * (first.name != self.name) + [in_comment(first.note)] * bool(first.note)
            yield f"{whole}: {', '.join(about)}".removesuffix(": ")
            yield from _wrapped([f"[{place}] {quoted(unit)}" for place, unit in enumerate(first.units)])
            return
        yield f"{whole}: {_ABOUT.get(self.name, 'side by side')}"
        items = []
        for port, start, stop in zip(self.ports, self.starts, self.starts[1:], strict=False):
            span = start if stop - start == 1 else f"{start} to {stop - 1}"
            items.append(f"[{span}] {quoted(port.name)}" + f" ({in_comment(port.note)})" * bool(port.note))
        yield from _wrapped(items)


class Header:
    def __init__(self, export: Export, prefix: str) -> None:
        self.name, self.label = f"{prefix}_predict", f"{prefix}_label"
        self.returned = next((port for port in export.outputs if port.argument is None), None)
        self.arguments: list[Argument] = []
        for ports in export.inputs, export.outputs:
            names = dict.fromkeys(port.argument for port in ports if port.argument)
            groups = [Argument(n, [p for p in ports if p.argument == n], ports is export.inputs) for n in names]
            self.arguments += sorted(groups, key=lambda one: one.dtype.kind != "f")  # whatever the columns' order

    def prototypes(self) -> list[str]:
        arguments = ", ".join(argument.in_c() for argument in self.arguments)
        predict = f"{'int' if self.returned else 'void'} {self.name}({arguments})"
        return (
            [predict, f"const char *{self.label}(int position)"]
            if self.returned and self.returned.labels
            else [predict]
        )

    def comment(self) -> str:
        lines = [
            f"{self.name}, written by Downslope {__version__}. It predicts one row.",
            "",
            *(f"    {prototype};" for prototype in self.prototypes()),
            "",
            *(line for argument in self.arguments for line in argument.described()),
            *([f"It returns the {self.returned.name}: {self.returned.note}."] if self.returned else []),
            "",
            "This is C99: link with -lm. It allocates nothing and keeps no state, so any threads may call it at once.",
            'In C++, declare it extern "C". In Fortran:',
            "",
            *(f"    {line}" for line in self._fortran()),
        ]
        return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + "\n */"

    def _fortran(self) -> Iterator[str]:
        kind = "function" if self.returned else "subroutine"
        yield "interface"
        yield f"  {kind} {self.name}({', '.join(argument.name for argument in self.arguments)}) &"
        yield f'      bind(c, name="{self.name}")'
        yield "    use, intrinsic :: iso_c_binding"
        for argument in self.arguments:
            advice = "  ! c_loc of texts that end in c_null_char" if argument.dtype == TEXT else ""
            yield f"    {argument.in_fortran()}{advice}"
        if self.returned:
            yield f"    integer(c_int) :: {self.name}"
        yield f"  end {kind}"
        yield "end interface"


def _wrapped(items: Sequence[str]) -> Iterator[str]:
    line = ""
    for item in items:
        if line and len(line) + len(item) > _WIDTH:
            yield line
            line = ""
        line += f"  {item}"
    yield from [line] if line else []
