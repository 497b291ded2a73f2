"""Removes old results from a store, and nothing that a kept one, a resource or the bill needs."""
