"""The OpenAI protocol, and how servers differ in it."""
