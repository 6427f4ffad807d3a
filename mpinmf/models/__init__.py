"""The models, one recipe to a file, and which parts combine."""
