"""Repeated guidance within a skill, and overlap between skills."""
