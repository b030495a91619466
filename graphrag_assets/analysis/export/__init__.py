"""The index in the formats of other tools."""

# Spreadsheets skip leading space, and in East Asian locales take the full-width signs too.
FORMULA = r"^(?:[\t\r\n]|[\s\x00]*[=+\-@＝＋－＠])"
"""How a CSV cell begins that a spreadsheet would run."""
