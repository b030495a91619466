"""Entity resolution: which entity each name means in each document."""
