"""The protocol: its schema, its reader and its resolved form."""
