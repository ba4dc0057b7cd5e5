"""Would a policy do better than the clinicians did? Estimates from their logs, and one rule for the verdict."""
