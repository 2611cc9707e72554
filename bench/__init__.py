"""fastmf beside its peers: `python -m bench --help`."""
