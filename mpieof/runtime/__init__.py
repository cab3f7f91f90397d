"""What a run measures and records, and other plumbing."""
