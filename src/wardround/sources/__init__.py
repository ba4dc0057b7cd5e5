"""Readers that turn a database folder into the same few record tables."""
