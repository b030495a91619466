"""The user's glossary and corrections. They apply after extraction and resolution, so they redo neither."""
