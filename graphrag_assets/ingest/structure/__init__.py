"""A document's outline: its date, sections, speakers and pages."""
