"""Whether cells are free text, as reviews and titles are, and not labels or IDs."""

import re
from collections import Counter

from downslope.tables.schema.kinds import MOST_LABELS

# Thai and Lao, Tibetan, Myanmar, Khmer, kana and Chinese characters
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")
_WORD = re.compile(r"[^\W\d_]")
_LEAST_WORDS = 2.5  # on average, which is more than people's names have


def is_prose(counts: Counter[str]) -> bool:
    """Cells of several words, of which too many are rare to be learned as categories."""
    rare = [text for text, count in counts.items() if count <= 2]
    if len(counts) <= 2 * MOST_LABELS or sum(map(counts.__getitem__, rare)) < counts.total() / 10:
        return False
    sample = rare[:: len(rare) // 500 + 1]
    return sum(_n_words(text[:200]) for text in sample) >= _LEAST_WORDS * len(sample)


def _n_words(text: str) -> float:
    return max(sum(1 for word in text.split() if _WORD.search(word)), len(_UNSPACED.findall(text)) / 1.5)
