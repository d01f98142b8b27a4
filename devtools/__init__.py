"""What the scripts and the tests run on. Not part of the installed package."""
