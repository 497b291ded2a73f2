"""Edits a skill, and keeps only what trials prove."""
