"""Every feature through every interface, at several sizes."""
