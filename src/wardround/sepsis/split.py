"""How people are divided, and how few are too few."""

SHARES = {"train": 0.70, "validation": 0.15, "test": 0.15}
FEWEST_STAYS = 200
