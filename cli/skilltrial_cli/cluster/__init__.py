"""What `submit` and `doctor` do on the user's cluster."""
