"""Finding damage in images and tables, and repairing it."""
