"""Prompted models as predictors (section 7 and Appendix E)."""
