"""The sepsis study's figures and pages."""
