"""What the stand-in model replies to each query prompt."""

RULES = {}
