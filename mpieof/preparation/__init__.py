"""The steps that turn values as they were read into the matrix whose modes are wanted."""
