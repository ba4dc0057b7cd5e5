"""Pages on models of encounters."""
