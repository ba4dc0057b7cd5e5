"""An emulated trial, from raw files or a table to its report."""
