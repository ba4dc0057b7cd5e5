"""Policies: a network, plus a goal rule that reads only the past."""
