"""An emulated trial between treatment strategies."""
