"""Which trials are pending, and the worker processes that train them."""
