"""Raw Kubernetes objects in, the values of `policies.model` out. Nothing here does I/O.

`reader.Reader` is the way in; `kinds.KINDS` says what to feed it.
"""
