"""Joins the store to the readers and to the judge."""
