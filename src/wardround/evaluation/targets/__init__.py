"""The target policies: opening them, checking them against the table, and asking for their probabilities."""
