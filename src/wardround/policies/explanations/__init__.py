"""Why a policy recommended what it did."""
