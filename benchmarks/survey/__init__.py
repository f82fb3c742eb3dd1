"""The follow-up survey: its error rates, its precision, its speed, and training on its answers."""
