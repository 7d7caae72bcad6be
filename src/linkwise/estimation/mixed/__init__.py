"""The marginal likelihood of a mixed model, and its maximum.

Random effects are b = root @ u with u standard normal, so that a zero variance is legal (Bates et al. 2015).
In every array the rows, levels or cells lie along the last axis.
"""
