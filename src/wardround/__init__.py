"""From raw ICU records to dose recommendations. Research software, not a medical device."""

from wardround.files.errors import WardroundError, WardroundWarning

__version__ = "0.1.0"
