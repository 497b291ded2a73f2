"""The page that shows a report or a store in a browser."""
