"""Code that tests of every floor share. docs/contributing.md lists the fixtures."""
