"""Built datasets to training samples."""
