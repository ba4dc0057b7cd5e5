"""A policy and the state predictor, taking turns."""
