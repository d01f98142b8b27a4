"""Test a judge without labels, on copies of records whose right grading is known. Pure."""
