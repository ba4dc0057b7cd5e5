"""A protocol file: who is eligible, what is recorded, and the strategies to compare."""
