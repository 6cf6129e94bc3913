"""The estimators of a study of scheduled visits."""
