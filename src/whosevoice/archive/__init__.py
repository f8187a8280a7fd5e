"""Work at the scale of an archive: many voices to search, and many files to hear."""
