"""How people are divided, and how few are too few."""

SHARES = {"train": 0.70, "validation": 0.15, "test": 0.15}
FEWEST_STAYS = 200
FEWEST_TO_REPORT = 11
"""A shared report gives no result for a smaller subgroup of people."""
