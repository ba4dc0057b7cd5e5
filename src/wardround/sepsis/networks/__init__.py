"""The networks behind the transformer policies and the state predictor, and what they read."""
