"""What is shown beside the estimates, and is no part of a verdict."""
