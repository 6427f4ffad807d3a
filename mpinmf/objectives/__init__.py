"""What is minimised, and over what: losses, penalties and constraints."""
