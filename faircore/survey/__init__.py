"""Follow-up surveys of the people with no recorded group: the plan, the draw and the answers."""
