"""The public Python functions, which combine the engine with reporting. The command line calls them too."""
