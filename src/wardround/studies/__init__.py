"""Runs that chain several commands."""
