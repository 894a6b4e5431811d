"""Split text in any script into words."""

import unicodedata
from itertools import pairwise

import regex
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

# Scripts that put no spaces between words.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc]"
# Marks belong to a word, as vowel signs and accents do; so do joiners and an apostrophe between letters.
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:['\u200c\u200d][\p{L}\p{M}]+)*")
_UNSPACED_RUN = regex.compile(rf"((?:{_UNSPACED}\p{{M}}*)+)")
_CHARACTER = regex.compile(r"\X")
_NO_MEANING = regex.compile(r"\p{N}+|[\p{Latin}\p{Greek}\p{Cyrillic}]|\w+'(?:t|m|re|ve|ll|d)")

# scikit-learn's list holds a few words that can carry a topic, and lacks a few that cannot.
_TOPICAL = {"amount", "bill", "bottom", "call", "cry", "detail", "empty", "fill", "fire", "front", "interest"}
_TOPICAL |= {"mill", "move", "name", "serious", "side", "sincere", "system", "thick", "thin", "top"}
ENGLISH = (ENGLISH_STOP_WORDS - _TOPICAL) | {
    "did",
    "does",
    "doing",
    "having",
    "just",
    "let",
    "shall",
    "et",
    "al",
}


def fold(text: str) -> str:
    """One spelling for each word: compatibility characters composed, lower case, no soft hyphens."""
    return unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'").replace("\xad", "")


def split(piece: str) -> list[str]:
    """The words in a piece of text.

    A run of Chinese, Japanese, Thai, Lao, Khmer or Burmese gives its overlapping pairs of characters, which
    needs no dictionary.
    """
    if piece.isascii() and piece.isalnum():
        return [piece.lower()]
    words: list[str] = []
    for word in _WORD.findall(fold(piece)):
        for index, part in enumerate(_UNSPACED_RUN.split(word)):
            if index % 2:
                characters = _CHARACTER.findall(part)
                words += [a + b for a, b in pairwise(characters)] or characters
            elif part:
                words.append(part)
    return words


def is_english_stop_word(word: str) -> bool:
    """Whether it is an English function word or contraction, a number, or one letter of an alphabet."""
    return word.removesuffix("'s") in ENGLISH or _NO_MEANING.fullmatch(word) is not None
