"""`route` and `improve` on one machine."""
