"""The engine: every study, figure and estimator trains through here."""
