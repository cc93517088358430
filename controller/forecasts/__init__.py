"""Forecasts of power, carbon intensity and price: from files, and from services."""
