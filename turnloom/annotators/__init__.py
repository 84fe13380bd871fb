"""Speech activity, words, turns and lips."""
