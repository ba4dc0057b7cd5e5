"""Simulators, where the truth about a policy is known."""
