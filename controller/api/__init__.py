"""The custom resources. One model gives validation, the CRD's schema and the reference page."""
