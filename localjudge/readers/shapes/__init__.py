"""The files of other evaluation tools, as rows with names that we know. A module for each."""
