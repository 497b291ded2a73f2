"""Programs that run while an image is made, never on this machine. Each is copied there with what it imports."""
