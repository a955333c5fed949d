"""What the repository says: its files, its settings and its reviewed policy."""
