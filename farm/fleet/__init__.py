"""What runs on the nodes, and how work gets there."""
