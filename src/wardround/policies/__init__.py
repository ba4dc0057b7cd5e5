"""Learners of treatment policies, the state predictor, rollouts and explanations. Nothing here knows a disease."""
