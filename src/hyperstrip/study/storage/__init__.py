"""A study's folder: its record, its store of trials and its CSV files."""
