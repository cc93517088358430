"""Why a node has to be on for a while though no pod needs it.

Each reason follows from objects in the cluster, so it outlasts a restart and ends by itself. It
reaches the policies as `Node.needed`.
"""
