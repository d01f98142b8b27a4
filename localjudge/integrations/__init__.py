"""localjudge in the shape of other tools. `haystack` and `prometheus_eval` here are public."""
