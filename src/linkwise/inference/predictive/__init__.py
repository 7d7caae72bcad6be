"""The distribution of new observations: intervals, probabilities, totals and draws."""
