"""Find the attempts that ran out of order or against a gate, and the tasks that the history check would block."""
