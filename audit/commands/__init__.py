"""One module a command: the functions behind the CLI and the Python interface."""
