"""The page's data: JSON documents that a static report embeds, and that the viewer's server gives on demand."""
