"""The propensity model and the outcome model."""
