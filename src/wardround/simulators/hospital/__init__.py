"""A synthetic hospital. Its numbers are invented and say nothing about real patients."""
