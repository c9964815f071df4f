"""Files that f2wse copies beside what it generates."""
