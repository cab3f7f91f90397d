"""The ranks of a job, the pieces that they exchange, and the machine that they share."""
