"""What `generate.py` builds Grafana's files from."""
