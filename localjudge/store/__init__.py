"""The SQLite store. All SQL against our own database is in this package."""
