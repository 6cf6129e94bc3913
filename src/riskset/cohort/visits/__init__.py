"""The risk sets of a study of scheduled visits."""
