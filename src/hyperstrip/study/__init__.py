"""Studies: plan, run, store and judge."""
