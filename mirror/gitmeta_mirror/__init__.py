"""The server side: upstream download, snapshot store, history, static files and upkeep."""
