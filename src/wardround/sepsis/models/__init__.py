"""Training, saving and opening any sepsis model."""
