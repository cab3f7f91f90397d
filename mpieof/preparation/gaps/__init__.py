"""`--gaps fill`: gaps estimated from the leading modes. `step.py` is the place to start."""
