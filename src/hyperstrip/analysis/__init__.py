"""From tables of trials to a verdict. Pure functions, which know no study and no file."""
