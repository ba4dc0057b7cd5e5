"""Sepsis cohorts, dosing policies, the state predictor and explanations."""
