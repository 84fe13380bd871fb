"""Records, the frame clock, settings and Arrow schemas."""
