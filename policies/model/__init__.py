"""The values that decisions are made from.

Times are Unix seconds, CPU is in cores, memory in bytes and power in watts.
"""
