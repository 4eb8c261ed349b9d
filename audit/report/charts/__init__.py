"""The figures that every audit has. Each function describes its figures, and draws none until asked."""
