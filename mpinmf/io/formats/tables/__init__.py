"""Tables and lists of entries: telling their header, names and annotation from their numbers."""
