"""MeDT, shifted toward the actions that a critic values."""
