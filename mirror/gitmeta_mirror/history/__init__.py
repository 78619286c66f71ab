"""The index of what each snapshot changed, and the questions that it answers."""
