"""Ray: starting or joining it, and running work on its nodes."""
