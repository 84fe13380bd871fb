"""Role-play conversations: roles, scripts, reasoning, voices and the timeline."""
