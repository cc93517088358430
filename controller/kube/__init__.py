"""A small asynchronous client for the Kubernetes API.

The official client builds a typed object for every reply and blocks while it waits, which
costs ten times the CPU on a large cluster. Here it only supplies the credentials.
"""
