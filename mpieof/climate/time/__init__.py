"""Calendars, dates and the time axis."""
