"""Rostirolla's slot planner: pods are booked one at a time on nodes, under the envelope."""
