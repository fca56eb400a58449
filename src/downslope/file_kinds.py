"""Each kind of file that Downslope writes, and how to know one."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    what: str
    start: bytes
    """A pattern for its first bytes, as every release has written them."""
    endings: tuple[str, ...] = ()
    is_ending_free: bool = True
    """Whether its name may also have an ending that stands for no other format."""
    mark: bytes = b""
    """What shows that Downslope made it, if other programs write this kind too."""

    def describes(self, head: bytes) -> bool:
        return re.match(self.start, head, re.DOTALL) is not None

    def allows(self, ending: str) -> bool:
        return ending in ("", *self.endings) or (self.is_ending_free and ending not in _FORMATS)


_AGENTS = "dqn|ppo|sac"  # One may take another's place.


def model_kind(kind: str) -> Kind:
    kind = _AGENTS if kind in _AGENTS.split("|") else kind
    what = {_AGENTS: "an agent", "table": "a table's model"}.get(kind, f"a {kind}")
    start = rb'.{8}\{"__metadata__":\{"downslope":"\{\\"version\\": \d+, \\"kind\\": \\"(%b)\\"' % kind.encode()
    return Kind(what, start, (".safetensors",))


def csv_with_header(what: str, header: bytes) -> Kind:
    """A spreadsheet may have put a byte order mark before it."""
    return Kind(what, rb"(\xef\xbb\xbf)?%b\r?(\n|$)" % header, (".csv",))


AGENT, NETWORK, TABLE_MODEL = map(model_kind, ("dqn", "network", "table"))
ONNX = Kind("an ONNX model", rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]", (".onnx",), False)
C_SOURCE = Kind("a model in C", rb"/\* \w+_predict, written by Downslope ", (".c",), False)
JOURNAL = Kind("the journal of a sweep", rb'\{"downslope": "journal of trials"\}', (".jsonl", ".json"))
_PREDICTED = rb'(prediction|"?prediction_[^\n]{,999},"?prediction_[^\n]*)'  # for one target, or for several
PREDICTIONS = csv_with_header("a CSV file of predictions", rb"([^\n]*,)?%b(,[^\n]*)?" % _PREDICTED)
EPISODE_LOG = csv_with_header("a CSV log of episodes", b"seed,kind,step,episode,return,length,loss,epsilon")
REPORT = Kind("a report on a model", rb"<!doctype html>.{,1000}<title>Predicting ", (".html", ".htm"))
GIF = Kind("a GIF", b"GIF8", (".gif",), False)
PLOT_METADATA = {"Creator": "Downslope"}
PLOT = Kind("a plot", rb"\x89PNG|%PDF|(<\?xml.{,500})?<svg", (".png", ".svg", ".pdf"), False, b"Creator\0Downslope")

KINDS = AGENT, NETWORK, TABLE_MODEL, ONNX, C_SOURCE, JOURNAL, PREDICTIONS, EPISODE_LOG, REPORT, GIF, PLOT
_FORMATS = {ending for kind in KINDS for ending in kind.endings} - {".json"}
_FORMATS |= {".xlsx", ".xls", ".ods", ".parquet", ".pq", ".gz", ".zip"}
