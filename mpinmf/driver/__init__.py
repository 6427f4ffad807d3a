"""One fit, several starts, or a search for k: from a call to a result."""
