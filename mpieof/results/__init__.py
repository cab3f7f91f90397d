"""What an analysis gives, its file, and what is done with it."""
