"""Keeps the forecasts from services fresh, within their rate limits."""
