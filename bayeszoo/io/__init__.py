"""Files: data, networks and saved models."""
