"""What a case expects of a rewrite, where that is not a reason for declining."""

FIRES = "fires"
# The pattern does not match, so there is nothing to report.
IGNORES = "ignores"
