"""The encounter study, and the search for settings."""
