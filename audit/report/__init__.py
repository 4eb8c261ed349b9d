"""Tables for the terminal, for spreadsheets and for reading."""
