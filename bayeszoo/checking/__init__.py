"""Run both twins, judge their differences and report the verdict."""
