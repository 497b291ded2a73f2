"""The images that cases bring: found in a profile's registry, or built there by Jobs."""
