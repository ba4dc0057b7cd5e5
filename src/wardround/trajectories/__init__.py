"""From a trajectory table to the numbers that a network reads."""
