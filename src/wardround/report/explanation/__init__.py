"""An explanation's figures and page."""
