"""Arrays only: nothing here knows about studies or tables."""
