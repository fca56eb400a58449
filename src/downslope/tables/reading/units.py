"""What stands beside a number's digits: currencies, K and M, and units that convert into each other."""

import re
from functools import lru_cache

SIGNS = "$€£¥₹₩₽₺₪₫฿"
_CODES = "USD|EUR|GBP|CHF|JPY|CAD|AUD|NZD|SGD|HKD|INR|CNY|KRW|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|kr|zł|Kč|Rp|RM"
CURRENCY = rf"[A-Z]{{0,2}}[{SIGNS}]|(?:{_CODES}|Rs\.?)(?![^\W\d])"

ONES = "ones"
"""The unit of a column that abbreviates thousands and millions. There, 5m is no length."""
DURATION = "duration"
"""The unit of a cell such as 2 days 03:00:00, which is given in seconds."""


def _family(sizes: dict[str, float]) -> dict[str, float]:
    return {name: size for names, size in sizes.items() for name in names.split("|")}


def _metric(unit: str, prefixes: str) -> dict[str, float]:
    """The usual `prefixes` in lower case, as `split_unit` spells them. Written exactly, mV and MV stay apart."""
    sizes = {"µ": 1e-6, "μ": 1e-6, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9}
    exact = {one + unit: sizes[one] for one in "mM"}
    usual = {(one + unit).lower(): sizes[one] for one in prefixes}
    return {unit if len(unit) == 1 else unit.lower(): 1} | exact | usual


SCALES = _family({f"|{ONES}": 1, "k|K|thousand": 1e3, "lakh|lac": 1e5, "M|m|mn|mio|million": 1e6, "crore": 1e7})
SCALES |= _family({"B|b|bn|billion": 1e9, "T|tn|trillion": 1e12})
DOUBTFUL_SCALES = frozenset("mbT")
"""These are scales only beside a currency or another scale. Alone they may be metres, bytes or tonnes."""
_DAY = 86_400
_FAMILIES = (
    SCALES,
    _family({"µg|μg|mcg": 1e-6, "mg": 1e-3, "g|gram": 1, "kg|kilo": 1e3, "t|tonne": 1e6})
    | _family({"oz": 28.349523125, "lb": 453.59237}),
    _family({"nm": 1e-9, "µm|μm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1, "km": 1e3, "mi|mile": 1609.344})
    | _family({'in|inch|"': 0.0254, "ft|feet|'": 0.3048}),
    _family({"m²|m2|sqm": 1, "ha": 1e4, "km²|km2": 1e6, "ft²|sqft": 0.09290304, "acre": 4046.8564224}),
    _family({"ml": 1e-3, "cl": 1e-2, "l|L|litre|liter": 1}),
    _family({"B|byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20, "gib": 2**30}),
    _family({"mW": 1e-3, "W": 1, "kw": 1e3, "MW": 1e6}),
    *(_metric(unit, "kMG") for unit in ("Wh", "J", "Hz", "Pa", "bps")),
    *(_metric(unit, "µμmk") for unit in "VA"),
    _family({"ms": 1e-3, f"s|sec|second|{DURATION}": 1, "m|min|minute": 60, "h|hr|hour": 3600, "d|day": _DAY})
    | _family({"ns": 1e-9, "µs|μs|us": 1e-6})
    | _family({"wk|week": 7 * _DAY, "mo|month": 30.4375 * _DAY, "y|yr|year": 365.25 * _DAY}),
)
_KNOWN = {name for family in _FAMILIES for name in family}


def split_unit(unit: str) -> tuple[str, str]:
    """The currency and the rest, in one spelling: "$K" is ("$", "K"), and "Years" is ("", "year")."""
    found = re.search(rf"^(?![KMB][{SIGNS}]$)(?:{CURRENCY}|(?:{_CODES})(?=[KMB]$))|[{SIGNS}]$", unit)
    currency = found[0] if found else ""
    rest = unit.replace(currency, "", 1)
    if currency and rest.lower() == "mm":
        return currency, "M"
    if rest in _KNOWN or len(rest) < 2:
        return currency, rest
    words = re.split(r"[ .]+", rest.lower())
    return currency, "".join(word if word in _KNOWN else word.removesuffix("s") for word in words)


@lru_cache(4096)
def factor(given: str, unit: str) -> float | None:
    """What turns a number in the `given` unit into a column's `unit`. None if they measure different things.

    A bare number is in the column's unit. A column without one takes the signs that spreadsheets add as formatting.
    """
    if given in ("", unit) or (given in ("%", DURATION) and not unit):
        return 1.0
    (currency, rest), (to_currency, to_rest) = split_unit(given), split_unit(unit)
    if currency and (to_currency not in ("", currency) or to_rest not in SCALES):
        return None
    if rest in DOUBTFUL_SCALES and not (currency or unit):
        return None
    if rest == to_rest:
        return 1.0
    return next((sizes[rest] / sizes[to_rest] for sizes in _FAMILIES if rest in sizes and to_rest in sizes), None)
