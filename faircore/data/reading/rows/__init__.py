"""What a row of the node table stands for: a count, a funnel stage or a weighted sample member."""
