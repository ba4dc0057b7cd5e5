"""How good models are, with intervals, and what may flatter them."""
