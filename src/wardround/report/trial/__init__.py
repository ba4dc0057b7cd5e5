"""An emulated trial's figures and page."""
