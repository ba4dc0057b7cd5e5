"""A blinded review, in which clinicians rate the doses of policies and of their colleagues."""
