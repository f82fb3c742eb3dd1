"""The stored formats, their migrations, and the directories that hold them."""
