"""Which code was given for which."""
