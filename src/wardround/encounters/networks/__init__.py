"""Networks over the codes of one encounter."""
