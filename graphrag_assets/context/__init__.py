"""What a stage is handed besides its tables."""
