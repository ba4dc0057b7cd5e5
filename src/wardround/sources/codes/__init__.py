"""Any database's encounters and their codes."""
