"""The running operator. A pod's way from a watch event to its binding is:

view/watches.py -> view/pods.py -> deciding/loop.py -> deciding/dispatch.py
"""
