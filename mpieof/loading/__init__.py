"""From an opened input to the ranks' rows, as they are before preparation."""
