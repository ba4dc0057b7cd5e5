"""Training, saving and opening any model of encounters."""
