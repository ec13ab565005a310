"""One row across methods."""
