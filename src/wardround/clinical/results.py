"""How laboratories spell results and units, and what they write where there is no result.

The patterns are for lower-case text, and suit both Python and DuckDB.
"""

import html
import re

BEYOND_A_LIMIT = r"^(?:[<>]=?|less than|greater than) ?(-?\d*\.?\d+)(?:$|[ ,%])"
"""A result outside what the assay measures, such as <5. It is read as that limit."""

BEDSIDE = "bedside"
"""The system of codes such as the lowest MAP so far, of which each row replaces the one before."""

NO_CODE = r"unk|unknown|none|null|n/a|nodx|nopcs|0+|[^\w]*_*"
NO_RESULT = (
    r"[^\w+-]*_*|(?:hold|sent|done|not ?done|nd|d|error|pending|cancel+ed|qns|tnp|n/a|null)(?:\W.*)?"
    r"|.*(?:___|unable to|see comment|see note|not resulted|available at|using this patient|specimen|discard"
    r"|verified|checked|hemoly[sz]|notified|reported|reference range).*"
)

_SYMBOLS = ("L", "dL", "mL", "uL", "fL", "mEq", "mOsm", "IU", "mIU", "uIU", "U", "mU", "uU", "EU", "K", "FEU")
_SPELLINGS = {symbol.lower(): symbol for symbol in _SYMBOLS} | {
    **dict.fromkeys(("s", "secs", "second", "seconds"), "sec"),
    **dict.fromkeys(("h", "hour"), "hr"),
    **dict.fromkeys(("unit", "units"), "U"),
    **dict.fromkeys(("mcmol", "micromol"), "umol"),
    **dict.fromkeys(("cmm", "cumm"), "mm3"),
    **dict.fromkeys(("10*3", "10^3", "x10e3"), "K"),
    **{"mmhg": "mm Hg", "hg": "Hg", "cmh2o": "cm H2O", "h2o": "H2O"},
    **{"mcg": "ug", "gm": "g", "mcl": "uL", "mcu": "uU", "mciu": "uIU", "mls": "mL", "mosmol": "mOsm", "cop": "copies"},
}
_CELSIUS = ("°c", "c", "celsius", "degree c", "deg c", "degc")


def standard_unit(unit: str) -> str:
    """One spelling for each: 'MM HG' and 'mmHg' are 'mm Hg'. Nothing is converted."""
    plain = " ".join(re.sub(r"[()]", " ", html.unescape(unit).casefold()).split()).rstrip(".")
    plain = re.sub(r" ?/ ?", "/", plain).replace("\N{GREEK SMALL LETTER MU}", "u")
    if plain in _CELSIUS:
        return "°C"
    return plain if plain == "units" else re.sub(r"[^ /]+", lambda word: _SPELLINGS.get(word[0], word[0]), plain)
