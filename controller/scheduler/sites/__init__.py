"""Each envelope as the operator holds it, and which pods are its to start."""
