"""Reading tables, cutting them into parts and running over the parts."""
