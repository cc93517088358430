"""Raw Kubernetes objects in, the values of `policies.model` out.

`reader.Reader` is the way in; `kinds.KINDS` says what to feed it.
"""
