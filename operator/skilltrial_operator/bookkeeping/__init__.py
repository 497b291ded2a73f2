"""What the operator does for the store as a whole: its bill, its size, and what it must not lose."""
