"""The methods, their registry, and the training code that they share."""
